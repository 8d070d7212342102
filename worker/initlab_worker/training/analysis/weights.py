"""The layers of a safetensors file, or of a torchvision model."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from pickle import UnpicklingError
from tempfile import TemporaryDirectory
from urllib.request import urlopen

import torch
from safetensors import safe_open
from torch import Tensor

from initlab_shared import limits
from initlab_shared.errors import Invalid, TooLarge, Unavailable, unknown
from initlab_shared.weight_files import layers_among, layers_in
from initlab_worker.training.analysis.order import in_network_order


@dataclass(frozen=True)
class Weights:
    path: Path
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
    return Weights(path, in_network_order(names, metadata.get("layers", "")), file.get_tensor)


def open_torchvision(name: str, progress: Callable[[], object]) -> Weights:
    """The model's default weights, from torch's own cache, where they are downloaded once."""
    from torchvision import models  # Takes a second or two, which other sources are spared.

    known = [model for model in models.list_models() if not model.startswith("quantized_")]
    if name not in known:
        raise Invalid(unknown("torchvision model", name, known), field="source.torchvision")
    default = models.get_model_weights(name).DEFAULT
    if default.meta["_file_size"] * 2**20 > limits.UPLOAD_BYTES:
        message = f"The weights of {name} pass the limit of {limits.UPLOAD_BYTES:,} bytes."
        raise TooLarge(message, field="source.torchvision")
    path = Path(torch.hub.get_dir(), "checkpoints", default.url.rpartition("/")[2])
    if not path.exists():
        try:
            _download(default.url, path, progress)
        except (OSError, HTTPException) as error:
            raise Unavailable(
                f"The worker could not download {default.url} ({error}). Put that file in its "
                "$TORCH_HOME/hub/checkpoints, or use a hub source such as timm/resnet18.tv_in1k."
            ) from error
    tensors = _load(path)
    shapes = {key: tensor.shape for key, tensor in tensors.items() if tensor.is_floating_point()}
    return Weights(path, layers_among(shapes), tensors.__getitem__)


def _load(path: Path) -> dict[str, Tensor]:
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except (UnpicklingError, EOFError, OSError, RuntimeError) as error:
        raise Unavailable(
            f"The worker's copy of {path.name} cannot be read. Delete it from "
            "$TORCH_HOME/hub/checkpoints to have it downloaded again."
        ) from error


def _download(url: str, target: Path, progress: Callable[[], object]) -> None:
    """torch.hub's own download has no timeout, and can neither report progress nor be cancelled."""
    target.parent.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256()
    with TemporaryDirectory(dir=target.parent) as folder:
        partial = Path(folder, target.name)
        with urlopen(url, timeout=15) as reply, partial.open("wb") as file:
            while chunk := reply.read1(1 << 20):
                file.write(chunk)
                digest.update(chunk)
                progress()
        stated = torch.hub.HASH_REGEX.search(target.name)
        if stated and not digest.hexdigest().startswith(stated[1]):
            raise OSError("its checksum is wrong")
        partial.replace(target)
