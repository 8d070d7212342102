"""What the supervisor and a trainer process say to each other, over one pipe for each slot."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from initlab_shared.schemas.analyses import AnalysisResult, LayerQuantiles
from initlab_shared.schemas.results import EpochResult, Layer, Provenance
from initlab_shared.specs.analyses import AnalysisSpec
from initlab_shared.specs.jobs import JobSpec
from initlab_shared.specs.plugins import Plugin


@dataclass(frozen=True)
class Train:
    job_id: int
    spec: JobSpec
    threads: int
    checkpoint: bytes | None = None
    quantiles: list[LayerQuantiles] | None = None
    queued_alike: int = 0


@dataclass(frozen=True)
class Analyse:
    job_id: int
    spec: AnalysisSpec
    threads: int
    path: Path | None


@dataclass(frozen=True)
class Threads:
    count: int


@dataclass(frozen=True)
class Stop:
    """Give up the order at hand, and answer `Stopped`."""


Order = Train | Analyse


@dataclass(frozen=True)
class Hello:
    """A trainer process's first message on each pipe."""

    device: Literal["cpu", "gpu"]
    device_name: str
    native_bf16: bool
    memory_bytes: int
    torch_version: str
    numerics: int
    plugins: list[Plugin]


@dataclass(frozen=True)
class Progress:
    """A sign of life. `share` is of the whole job, and None while data or weights download."""

    share: float | None


@dataclass(frozen=True)
class EpochDone:
    """`layers` comes with the first epoch of each attempt only."""

    result: EpochResult
    provenance: Provenance
    layers: list[Layer] | None
    checkpoint: bytes | None


@dataclass(frozen=True)
class Trained:
    """A run that diverged has no weights worth keeping."""

    diverged: bool
    weights: bytes | None


@dataclass(frozen=True)
class Analysed:
    result: AnalysisResult


@dataclass(frozen=True)
class Stopped:
    pass


@dataclass(frozen=True)
class Failed:
    """`refused` is the job's own fault, and another try would end the same way."""

    cause: Literal["refused", "no_data", "memory", "crash"]
    message: str


OUT_OF_MEMORY = Failed("memory", "It ran out of memory. Try a smaller batch or network.")

Outcome = Trained | Analysed | Stopped | Failed
Report = Progress | EpochDone | Outcome
