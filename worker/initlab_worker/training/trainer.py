"""The entry to training: a spec goes in, and epoch results come out."""

import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Literal

import torch

from initlab_shared.datasets.images import Images
from initlab_shared.schemas.analyses import LayerQuantiles
from initlab_shared.schemas.results import Provenance
from initlab_shared.specs.datasets import DatasetName
from initlab_shared.specs.jobs import JobSpec
from initlab_shared.specs.networks import PROBE_IMAGES
from initlab_shared.versions import code_version
from initlab_worker.training import networks
from initlab_worker.training.checkpoints import DamagedCheckpoint
from initlab_worker.training.cpu.processor import Cpu
from initlab_worker.training.data import Resident
from initlab_worker.training.gpu.card import Card
from initlab_worker.training.hardware import detect, is_out_of_memory
from initlab_worker.training.initializers import initialize_job
from initlab_worker.training.lanes import Lane
from initlab_worker.training.run import Run, use_threads

__all__ = ["DamagedCheckpoint", "Run", "Trainer"]


class Trainer:
    """Keeps data and compiled code warm between jobs.

    On a CPU it has one run at a time. On a GPU, several threads may each have one.
    """

    def __init__(
        self, device: Literal["cpu", "gpu"], load: Callable[[DatasetName], Images]
    ) -> None:
        self._hardware = detect(device)
        self._processor: Cpu | Card = Cpu()
        if device == "gpu":
            self._processor = Card(torch.device("cuda", 0), self._hardware.memory_bytes)
        self._load = load
        self._resident: dict[DatasetName, Resident] = {}
        self._loading = threading.Lock()

    @contextmanager
    def start(
        self,
        spec: JobSpec,
        *,
        checkpoint: bytes | None = None,
        quantiles: Sequence[LayerQuantiles] | None = None,
        threads: int = 1,
        queued_alike: int = 0,
    ) -> Iterator[Run]:
        """Initialize a job, and continue from its checkpoint if it has one.

        `queued_alike` is how many more jobs of this network, batch size and precision to expect.
        Raises `DamagedCheckpoint`, and `MemoryError` when the device is full.
        """
        use_threads(spec, threads)
        try:
            with self._initialized(spec, quantiles, queued_alike) as run, closing(run):
                if checkpoint is not None:
                    run.resume(checkpoint)
                yield run
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            traceback.clear_frames(error.__traceback__)
            self._processor.free_memory()
            raise MemoryError(f"{self._hardware.name} ran out of memory.") from error

    @contextmanager
    def _initialized(
        self, spec: JobSpec, quantiles: Sequence[LayerQuantiles] | None, queued_alike: int
    ) -> Iterator[Run]:
        data = self._data(spec.dataset.name)
        splits = data.splits(spec.dataset, spec.recipe.validation_size)
        network = networks.build(spec.network)
        batch = data.batch(torch.tensor(splits.train[:PROBE_IMAGES]).to(data.device))[0].cpu()
        layers = initialize_job(network, spec.initializer, spec.seed, batch, quantiles)
        with self._processor.lane(network, spec, data, queued_alike) as lane:
            yield Run(spec, lane, splits, layers, self._provenance(spec, lane))

    def _data(self, name: DatasetName) -> Resident:
        with self._loading:
            if name not in self._resident:
                self._resident[name] = Resident(self._load(name), self._processor.device)
            return self._resident[name]

    def _provenance(self, spec: JobSpec, lane: Lane) -> Provenance:
        return Provenance(
            code_version=code_version(),
            torch_version=self._hardware.torch_version,
            device=self._hardware.name,
            precision="bf16" if spec.precision == "bf16" else "fp32",
            dataset_checksum=lane.learner.data.checksum,
            step=lane.description,
        )
