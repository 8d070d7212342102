"""Initializers whose weights depend on each other, on the data, or on a layer's place."""

from typing import Literal

from initlab_shared.specs.initializers.base import FanScaled, InitializerOptions, Scaled
from initlab_shared.specs.networks import NetworkOptions


class Orthogonal(Scaled):
    """A random orthogonal matrix, one row for each output unit. Use scale √2 to offset ReLU."""

    formula = "W Wᵀ = scale² I, or Wᵀ W = scale² I where outputs outnumber fan_in"
    source = "Saxe, McClelland and Ganguli 2014, arXiv 1312.6120"

    name: Literal["orthogonal"]


class DeltaOrthogonal(Scaled):
    """A random orthogonal matrix at each kernel's centre tap. Linear layers are orthogonal."""

    formula = "W[:, :, centre] = scale · Q, with Q orthogonal; every other tap is 0"
    source = "Xiao, Bahri, Sohl-Dickstein, Schoenholz and Pennington 2018, arXiv 1806.05393"
    needs_convs = True

    name: Literal["delta_orthogonal"]


class Dirac(Scaled):
    """The identity at each kernel's centre tap, and in linear layers. Extra outputs start at 0."""

    formula = "W[i, i, centre] = scale; every other weight is 0"
    source = "torch.nn.init.dirac_ and torch.nn.init.eye_"

    name: Literal["dirac"]


class ZeroHadamard(Scaled):
    """ZerO: identities and Hadamard matrices, with no randomness, scaled as in its paper."""

    formula = (
        "At the centre tap: the (partial) identity where outputs ≤ inputs, else a corner of "
        "2^(−(m−1)/2) · H_m, with m = ⌈log₂ outputs⌉. A residual block's last conv is 0"
    )
    source = "Zhao, Schäfer and Anandkumar 2022, arXiv 2110.12661"

    name: Literal["zero_hadamard"]

    def incompatibility(self, network: NetworkOptions) -> str | None:
        if self.zero_gamma and self.layers != "linear":
            return "With zero_gamma after ZerO's zero conv, neither would ever get a gradient."
        return super().incompatibility(network)


class Lsuv(Scaled):
    """Layer-sequential unit variance: orthogonal, then rescaled on a training batch."""

    formula = (
        "Layer by layer in execution order, W is orthogonal and scaled to Var(output) = scale²"
    )
    source = "Mishkin and Matas 2016, arXiv 1511.06422"
    needs_batch = True

    name: Literal["lsuv"]


class PcaShuffle(FanScaled):
    """Kernels from the principal components of each input map's patches, layer by layer.

    The shuffling, the signs, the scale and the use of He normal in linear layers are initlab's
    reconstruction.
    """

    formula = (
        "For each input map, its components are repeated to one per output, shuffled and given "
        "random signs; Var(w) = scale² · 2 / fan_in"
    )
    source = "Li Yujian et al. 2017, DOI 10.11936/bjutxb2016060070"
    needs_batch = True
    needs_convs = True

    name: Literal["pca_shuffle"]


class Fixup(InitializerOptions):
    """Trains deep residual networks without norm layers. Needs the network option `norm=fixup`."""

    formula = (
        "With L blocks, a block's first conv is He normal (fan_out) × L^−1/2; its second conv and "
        "the classifier are 0; other layers are He normal (fan_out)"
    )
    source = "Zhang, Dauphin and Ma 2019, arXiv 1901.09321"
    needs_convs = True

    name: Literal["fixup"]

    def incompatibility(self, network: NetworkOptions) -> str | None:
        if not network.has("fixup"):
            return f'fixup needs a ResNet with the option "norm": "fixup", not {network.label}.'
        return super().incompatibility(network)
