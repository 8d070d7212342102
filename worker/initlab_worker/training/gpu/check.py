"""Does a faster step do what the eager one does, on this card?

Compiled kernels round otherwise, and in bf16 rounding alone moves a ResNet's gradient by a sixth.
So the yardstick is measured too: the eager step again, from weights nudged by one rounding.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor, nn

from initlab_shared.specs.initializers.classic import TorchDefault
from initlab_shared.specs.networks import NetworkOptions
from initlab_worker.training.initializers import initialize_job
from initlab_worker.training.learner import Learner
from initlab_worker.training.networks import build

Step = Callable[[Tensor, Tensor], None]

_RATES = (1e-3, 4e-3, 2e-3)
_ROUNDINGS = 3
_SHARE_OF_CHANGE = 0.02


class Mismatch(Exception):
    pass


def _tame_weights(options: NetworkOptions) -> dict[str, Tensor]:
    """A job's own may be all zero, where any step passes, or explode, where none does."""
    network = build(options)
    initialize_job(network, TorchDefault(name="torch_default"), 0, torch.empty(0), None)
    for module in network.modules():
        # Far from zero, rounding flips few ReLUs. Otherwise the yardstick in bf16 is as long as a
        # ResNet's whole update, and a step that trained no convolution would pass.
        if isinstance(module, nn.BatchNorm2d):
            nn.init.constant_(module.bias, 2)
    return network.state_dict()


def _nudged(state: Mapping[str, Tensor], dtype: torch.dtype) -> dict[str, Tensor]:
    generator, size = torch.Generator().manual_seed(0), max(torch.finfo(dtype).eps / 4, 1e-6)
    return {
        name: tensor * torch.empty_like(tensor).normal_(1, size, generator=generator)
        if tensor.dim() > 1
        else tensor
        for name, tensor in state.items()
    }


class Check:
    """A few steps on other batches and rates, at each batch size. It overwrites the learner."""

    def __init__(
        self, learner: Learner, options: NetworkOptions, draws: Tensor, sizes: Sequence[int]
    ) -> None:
        self._learner, self._start = learner, _tame_weights(options)
        self._steps = [
            (draws.roll(number * (size + 1), 0)[:size], torch.tensor(rate).to(draws.device))
            for size in sizes
            for number, rate in enumerate(_RATES, 1)
        ]
        self._expected = self._changes(learner.step, self._start)
        rounding = self._distances(self._changes(learner.step, _nudged(self._start, learner.dtype)))
        self._allowed = {
            kind: _ROUNDINGS * rounding[kind] + _SHARE_OF_CHANGE * float(change.norm())
            for kind, change in self._expected.items()
        }

    def verify(self, step: Step) -> None:
        """Raises `Mismatch`."""
        for kind, distance in self._distances(self._changes(step, self._start)).items():
            if not distance <= self._allowed[kind]:
                raise Mismatch(f"{kind} off by {distance:.2g}, over {self._allowed[kind]:.2g}")

    def _changes(self, step: Step, start: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """By kind of tensor, so that a quiet kind is not lost in a noisy one."""
        self._learner.load(start)
        before = {name: tensor.clone() for name, tensor in self._learner.state().items()}
        for draws, rate in self._steps:
            step(draws, rate)
        kinds = defaultdict(list, loss=[self._learner.totals[:1]])
        for name, tensor in self._learner.state().items():
            owner = "network" if name in start else "optimizer"
            kinds[f"{owner}'s {tensor.dim()}-d tensors"].append((tensor - before[name]).flatten())
        return {kind: torch.cat(changes).float() for kind, changes in kinds.items()}

    def _distances(self, changes: Mapping[str, Tensor]) -> dict[str, float]:
        return {kind: float(changes[kind].dist(each)) for kind, each in self._expected.items()}
