from pydantic import Field
from torch import nn, rand_like

from initlab_shared.specs.initializers.base import FanScaled
from initlab_shared.specs.networks import NetworkOptions
from initlab_worker.training.initializers import Drawn, WeightLayer


def signs(options: FanScaled, layer: WeightLayer) -> Drawn:
    """Random signs at He's variance: the lightest tails that there are."""
    std = options.target_std(*layer.fans)
    layer.weight.copy_((rand_like(layer.weight) < 0.5) * 2 * std - std)
    return Drawn(f"±{std:.4g}", expected_std=std)


class Patches(NetworkOptions):
    width: int = Field(default=32, ge=1, le=512)
    """Channels for each patch."""


def patches(options: Patches) -> nn.Module:
    """One conv over 4×4 patches, then a linear classifier."""
    conv = nn.Conv2d(3, options.width, 4, stride=4)
    return nn.Sequential(conv, nn.ReLU(), nn.Flatten(), nn.Linear(64 * options.width, 10))
