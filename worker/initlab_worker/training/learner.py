"""A network on its device with its optimizer: the training step and the test pass."""

from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from initlab_shared.specs.jobs import JobSpec
from initlab_shared.specs.networks import PluginNetwork
from initlab_worker.training.data import Resident, Rows
from initlab_worker.training.dropout import keyed
from initlab_worker.training.networks import rate_factors
from initlab_worker.training.optimizer import Optimizer, Updater
from initlab_worker.training.twins import StandIn, twin_of

Forward = Callable[[Tensor, Tensor | None], tuple[Tensor, Tensor]]


def dtype_of(spec: JobSpec) -> torch.dtype:
    return torch.bfloat16 if spec.precision == "bf16" else torch.float32


class Learner:
    """No tensor of its state ever moves, so a CUDA graph of `step` serves job after job."""

    def __init__(
        self, network: nn.Module, spec: JobSpec, data: Resident, *stand_ins: StandIn
    ) -> None:
        self.data, self.dtype = data, dtype_of(spec)
        self._augments = spec.recipe.crop or spec.recipe.flip
        self.network = network.to(data.device)
        # A plug-in may `view` its activations, which works only in the order that it expects.
        if not isinstance(spec.network, PluginNetwork):
            network.to(memory_format=torch.channels_last)
        self._keys = torch.zeros(spec.recipe.batch_size, dtype=torch.int32, device=data.device)
        self.twin = twin_of(network, partial(keyed, self._keys), *stand_ins).train()
        trained = {name: each for name, each in network.named_parameters() if each.requires_grad}
        self.updater = Updater(Optimizer.of(spec.recipe), trained, rate_factors(network))
        self.totals = torch.zeros(2, dtype=torch.float64, device=data.device)
        """The loss summed over images, and the number correct, since it was last zeroed."""

    def forward(self, rows: Tensor, crops: Tensor | None) -> tuple[Tensor, Tensor]:
        """The mean loss of a batch, and its share of `totals`."""
        images, labels = self.data.batch(rows, crops)
        lowered = self.dtype != torch.float32
        # A CUDA graph must hold the casts themselves, and not a cache of their results.
        with torch.autocast(images.device.type, torch.bfloat16, lowered, cache_enabled=False):
            logits = self.twin(images).float()
        loss = functional.cross_entropy(logits, labels)
        correct = (logits.argmax(1) == labels).sum()
        return loss, torch.stack([loss.detach().double() * len(rows), correct.double()])

    def step(self, draws: Tensor, rate: Tensor, forward: Forward | None = None) -> None:
        """Train on some lines of an epoch's draws. `forward` may be a compiled `self.forward`."""
        rows, crops, keys = draws[:, 0].contiguous(), draws[:, 1:4], draws[:, 4]
        self._keys[: len(keys)] = keys
        loss, totals = (forward or self.forward)(rows, crops if self._augments else None)
        self.updater.step(loss, rate)
        self.totals += totals

    @torch.no_grad()
    def score(self, rows: Rows, batch_size: int, tick: Callable[[], object]) -> Tensor:
        """Mean loss and accuracy, in the twin's present mode and in batches of nearly one size."""
        totals = torch.zeros_like(self.totals)
        for batch in torch.tensor(rows).to(totals.device).tensor_split(-(-len(rows) // batch_size)):
            tick()
            totals += self.forward(batch, None)[1]
        return totals / len(rows)

    def state(self) -> dict[str, Tensor]:
        """The live tensors that a step changes: the network's, then the optimizer's."""
        of_optimizer = {
            f"optimizer {number} {name}": tensor
            for name, state in self.updater.states.items()
            for number, tensor in enumerate(state)
        }
        return self.network.state_dict() | of_optimizer

    @torch.no_grad()
    def load(self, state: Mapping[str, Tensor]) -> None:
        """Overwrite the whole state. What is not given, such as the optimizer's, starts at zero."""
        for name, tensor in self.state().items():
            if name in state:
                tensor.copy_(state[name])
            else:
                tensor.zero_()
        self.totals.zero_()

    def is_finite(self) -> bool:
        """Whether the weights are, and the training loss."""
        extremes = [
            end for weight in self.network.parameters() for end in weight.detach().aminmax()
        ]
        return bool(torch.stack(extremes).isfinite().all() & self.totals.isfinite().all())
