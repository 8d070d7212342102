"""The layers of a safetensors file, or of a torchvision model."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError

import torch
from safetensors import safe_open
from torch import Tensor

from initlab_shared import limits
from initlab_shared.errors import Invalid, TooLarge, Unavailable, unknown
from initlab_shared.weight_files import layers_among, layers_in
from initlab_worker.training.analysis.order import in_network_order


@dataclass(frozen=True)
class Weights:
    names: list[str]
    """The layers' tensors, in the network's order."""
    read: Callable[[str], Tensor]

    def label(self, name: str) -> str:
        """The name without `.weight`, unless another layer has that name already."""
        short = name.removesuffix(".weight")
        return short if short and short not in self.names else name


def open_safetensors(path: Path) -> Weights:
    names = layers_in(path)
    file = safe_open(path, framework="pt")
    metadata = file.metadata() or {}  # type: ignore[no-untyped-call]
    return Weights(in_network_order(names, metadata.get("layers", "")), file.get_tensor)


def torchvision_location(name: str) -> tuple[str, Path]:
    """The URL of a torchvision model's default weights, and their path in torch's cache."""
    from torchvision import models  # Imported here, because it takes a second or two.

    known = [model for model in models.list_models() if not model.startswith("quantized_")]
    if name not in known:
        raise Invalid(unknown("torchvision model", name, known), field="source.torchvision")
    default = models.get_model_weights(name).DEFAULT
    if default.meta["_file_size"] * 2**20 > limits.UPLOAD_BYTES:
        message = f"The weights of {name} exceed the limit of {limits.UPLOAD_BYTES:,} bytes."
        raise TooLarge(message, field="source.torchvision")
    return default.url, Path(torch.hub.get_dir(), "checkpoints", default.url.rpartition("/")[2])


def open_torchvision(path: Path) -> Weights:
    try:
        tensors = dict(torch.load(path, map_location="cpu", weights_only=True))
    except (UnpicklingError, EOFError, OSError, RuntimeError) as error:
        raise Unavailable(
            f"The worker's copy of {path.name} cannot be read. Delete it from "
            "$TORCH_HOME/hub/checkpoints to have it downloaded again."
        ) from error
    shapes = {key: tensor.shape for key, tensor in tensors.items() if tensor.is_floating_point()}
    return Weights(layers_among(shapes), tensors.__getitem__)
