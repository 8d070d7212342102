"""Which layers of a built-in network get a stand-in."""

from dataclasses import dataclass

import torch
from torch import nn

from initlab_shared.specs.jobs import JobSpec
from initlab_shared.specs.networks import NetworkOptions, Residual
from initlab_worker.training.cpu import layouts
from initlab_worker.training.cpu.fused_norm import DeferredNorm, FusedRelu
from initlab_worker.training.cpu.wide_linear import BLOCK_WEIGHTS, WideLinear
from initlab_worker.training.networks.resnet import PaddedShortcut


def supported(precision: str) -> bool:
    """The stand-ins are shaped for oneDNN's x86 kernels, which need AVX-512 for bf16."""
    needed = ("AVX512",) if precision == "bf16" else ("AVX2", "AVX512")
    return torch.backends.mkldnn.is_available() and (
        torch.backends.cpu.get_cpu_capability() in needed
    )


def fusible(network: NetworkOptions) -> bool:
    """Whether every ReLU follows a batch norm."""
    return isinstance(network, Residual) and (network.norm, network.activation) == ("batch", "relu")


@dataclass(frozen=True)
class StandIns:
    spec: JobSpec
    dtype: torch.dtype
    fused: bool

    def __call__(self, name: str, module: nn.Module) -> nn.Module | None:
        # In float32, PyTorch does not hand a single small volume to oneDNN.
        batch_inner = self.dtype == torch.bfloat16
        layout = layouts.HWNC if batch_inner else layouts.NHWC
        match module:
            case nn.Conv2d() if batch_inner:
                return layouts.BatchInnerConv(module)
            case nn.MaxPool2d() if batch_inner:
                return layouts.BatchInnerPool(module)
            case PaddedShortcut():
                return layouts.Shortcut(module, layout)
            case nn.BatchNorm2d() if self.fused and "downsample" not in name:
                return DeferredNorm(module)
            case nn.BatchNorm2d() if batch_inner:
                return layouts.Norm(module, layout)
            case nn.ReLU() if self.fused:
                return FusedRelu(layout)
            case nn.Linear() if self._is_wide(module):
                return WideLinear(name, module, self.dtype)
        return None

    def _is_wide(self, linear: nn.Linear) -> bool:
        """AdamW counts its steps for a whole tensor, so it cannot take one block by block."""
        return linear.weight.numel() >= BLOCK_WEIGHTS and self.spec.recipe.optimizer == "sgd"
