"""The networks, as options. `initlab_worker.training.networks` builds them."""

from typing import Annotated, Literal

from pydantic import ConfigDict

from initlab_shared.specs.base import WHOLE, Name, Spec, one_of


class NetworkOptions(Spec):
    name: Name
    """The network's name in `GET /v1/networks`."""

    def too_large(self, batch_size: int) -> str | None:
        """Why this network cannot be trained at this batch size, if it cannot."""
        return None

    def memory_bytes(self, batch_size: int) -> int:
        """Roughly what one run needs, apart from the data."""
        return 1 << 30


class PluginNetwork(NetworkOptions):
    """A network that a worker's plug-in provides, with its options."""

    model_config = ConfigDict(extra="allow")


class AlexNet(NetworkOptions):
    name: Literal["alexnet"]


class ResNet(NetworkOptions):
    name: Literal["resnet20", "resnet32"]


class Logistic(NetworkOptions):
    name: Literal["logistic"]


class Mlp(NetworkOptions):
    name: Literal["mlp"]
    depth: int = 1
    width: int = 64
    activation: str = "relu"


NETWORKS: dict[str, type[NetworkOptions]] = {
    "alexnet": AlexNet,
    "resnet20": ResNet,
    "resnet32": ResNet,
    "logistic": Logistic,
    "mlp": Mlp,
}

Network = Annotated[NetworkOptions, one_of(NETWORKS, PluginNetwork), WHOLE]
