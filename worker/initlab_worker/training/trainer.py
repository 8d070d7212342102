"""The entry point of training: builds and initializes a job's network, and starts its run."""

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
from initlab_worker.training.cpu.backend import CpuBackend
from initlab_worker.training.data import DeviceDataset
from initlab_worker.training.gpu.backend import GpuBackend
from initlab_worker.training.hardware import detect, is_out_of_memory
from initlab_worker.training.initializers import initialize_job
from initlab_worker.training.run import TrainingRun, use_threads
from initlab_worker.training.step_runner import StepRunner


class Trainer:
    """Keeps datasets and compiled code between jobs.

    On a CPU it has one run at a time. On a GPU, several threads may each have one.
    """

    def __init__(
        self, device: Literal["cpu", "gpu"], load: Callable[[DatasetName], Images]
    ) -> None:
        self._device_info = detect(device)
        self._backend: CpuBackend | GpuBackend = CpuBackend()
        if device == "gpu":
            self._backend = GpuBackend(torch.device("cuda", 0), self._device_info.memory_bytes)
        self._load = load
        self._datasets: dict[DatasetName, DeviceDataset] = {}
        self._loading = threading.Lock()

    @contextmanager
    def start(
        self,
        spec: JobSpec,
        *,
        checkpoint: bytes | None = None,
        quantiles: Sequence[LayerQuantiles] | None = None,
        threads: int = 1,
        similar_queued: int = 0,
    ) -> Iterator[TrainingRun]:
        """Initialize a job, and continue from its checkpoint if it has one.

        `similar_queued` is how many more jobs of this network, batch size and precision to expect.
        Raises `DamagedCheckpoint`, and `MemoryError` when the device is full.
        """
        use_threads(spec, threads)
        try:
            with self._initialized(spec, quantiles, similar_queued) as run, closing(run):
                if checkpoint is not None:
                    run.resume(checkpoint)
                yield run
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            traceback.clear_frames(error.__traceback__)
            self._backend.free_memory()
            raise MemoryError(f"{self._device_info.device_name} ran out of memory.") from error

    @contextmanager
    def _initialized(
        self, spec: JobSpec, quantiles: Sequence[LayerQuantiles] | None, similar_queued: int
    ) -> Iterator[TrainingRun]:
        data = self._data(spec.dataset.name)
        splits = data.splits(spec.dataset, spec.recipe.validation_size)
        network = networks.build(spec.network)
        batch = data.batch(torch.tensor(splits.train[:PROBE_IMAGES]).to(data.device))[0].cpu()
        layers = initialize_job(network, spec.initializer, spec.seed, batch, quantiles)
        with self._backend.runner(network, spec, data, similar_queued) as runner:
            yield TrainingRun(spec, runner, splits, layers, self._provenance(spec, runner))

    def _data(self, name: DatasetName) -> DeviceDataset:
        with self._loading:
            if name not in self._datasets:
                self._datasets[name] = DeviceDataset(self._load(name), self._backend.device)
            return self._datasets[name]

    def _provenance(self, spec: JobSpec, runner: StepRunner) -> Provenance:
        return Provenance(
            code_version=code_version(),
            torch_version=self._device_info.torch_version,
            device=self._device_info.device_name,
            precision="bf16" if spec.precision == "bf16" else "fp32",
            dataset_checksum=runner.learner.data.checksum,
            step=runner.description,
        )
