"""Which layers of a built-in network are replaced on a CPU, and by what."""

from dataclasses import dataclass

import torch
from torch import nn

from initlab_shared.specs.jobs import JobSpec
from initlab_shared.specs.networks import NetworkOptions, PluginNetwork, Residual
from initlab_worker.training.cpu import layouts
from initlab_worker.training.cpu.fused_norm import DeferredNorm, FusedRelu
from initlab_worker.training.cpu.wide_linear import BLOCK_WEIGHTS, WideLinear
from initlab_worker.training.learner import dtype_of
from initlab_worker.training.networks.resnet import PaddedShortcut


def supported(spec: JobSpec) -> bool:
    """The swaps are designed for oneDNN's x86 kernels, which need AVX-512 for bf16."""
    if isinstance(spec.network, PluginNetwork):
        return False
    needed = ("AVX512",) if spec.precision == "bf16" else ("AVX2", "AVX512")
    return torch.backends.mkldnn.is_available() and (
        torch.backends.cpu.get_cpu_capability() in needed
    )


def _is_fusible(network: NetworkOptions) -> bool:
    """Whether every ReLU follows a batch norm."""
    return isinstance(network, Residual) and (network.norm, network.activation) == ("batch", "relu")


@dataclass(frozen=True)
class CpuSwaps:
    spec: JobSpec

    def __call__(self, name: str, module: nn.Module) -> nn.Module | None:
        # In float32, PyTorch does not use oneDNN for a 3D convolution of one small volume.
        batch_inner = self.spec.precision == "bf16"
        layout = layouts.HWNC if batch_inner else layouts.NHWC
        fused = _is_fusible(self.spec.network)
        match module:
            case nn.Conv2d() if batch_inner:
                return layouts.BatchInnerConv(module)
            case nn.MaxPool2d() if batch_inner:
                return layouts.BatchInnerPool(module)
            case PaddedShortcut():
                return layouts.Shortcut(module, layout)
            case nn.BatchNorm2d() if fused and "downsample" not in name:
                return DeferredNorm(module)
            case nn.BatchNorm2d() if batch_inner:
                return layouts.Norm(module, layout)
            case nn.ReLU() if fused:
                return FusedRelu(layout)
            case nn.Linear() if self._is_wide(module):
                return WideLinear(name, module, dtype_of(self.spec))
        return None

    def _is_wide(self, linear: nn.Linear) -> bool:
        recipe = self.spec.recipe
        with_velocity = recipe.optimizer == "sgd" and recipe.momentum > 0
        return with_velocity and linear.weight.numel() >= BLOCK_WEIGHTS
