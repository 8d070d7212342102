"""Which tensors of a user's weights are layers, and the checks that need only a file's header."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from safetensors import SafetensorError, safe_open

from initlab_shared.errors import Invalid

MAX_LAYERS = 1_000
MAX_WEIGHTS_IN_A_LAYER = 1 << 28
MAX_DIMENSIONS = 5
MAX_NAME_LENGTH = 200
MAX_HEADER_BYTES = 4 << 20

_FLOATS = ("F32", "F16", "BF16")
_NEVER_UNPICKLED = (
    "such as torch.save writes, and initlab never unpickles a file. "
    "Save the state dict with safetensors.torch.save_file."
)
_OTHER_FORMATS: dict[bytes | tuple[bytes, ...], str] = {
    b"PK\3\4": f"It is a zip archive, {_NEVER_UNPICKLED}",
    (b"\x80\2", b"\x80\3", b"\x80\4", b"\x80\5"): f"It is a pickle, {_NEVER_UNPICKLED}",
    b"version https://git-lfs": "It is a Git LFS pointer: `git lfs pull` fetches the weights.",
    b"<": "It is an HTML page: download the raw file, not the page that shows it.",
}


def layers_among(shapes: Mapping[str, Sequence[int]]) -> list[str]:
    """The conv and linear weights among these float tensors. Raises `Invalid` past a limit."""
    names = [name for name, shape in shapes.items() if _is_layer(name, shape)]
    if not names:
        raise Invalid(
            "There are no conv or linear weights: "
            "no float32, float16 or bfloat16 tensor has two or more dimensions."
        )
    if len(names) > MAX_LAYERS:
        raise Invalid(f"There are {len(names):,} layers, and the limit is {MAX_LAYERS:,}.")
    for name in names:
        if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
            raise Invalid(
                f"Tensor names take 1 to {MAX_NAME_LENGTH} printable characters: {name[:80]!r}."
            )
        if (count := math.prod(shapes[name])) > MAX_WEIGHTS_IN_A_LAYER:
            raise Invalid(
                f"{name!r} has {count:,} weights, and the limit is {MAX_WEIGHTS_IN_A_LAYER:,}."
            )
    return names


def _is_layer(name: str, shape: Sequence[int]) -> bool:
    if len(shape) == 3 and not name.endswith("weight"):  # A class token or a position embedding.
        return False
    return 2 <= len(shape) <= MAX_DIMENSIONS and 0 not in shape


def layers_in(path: Path) -> list[str]:
    """The layers' tensors in a safetensors file. Raises `Invalid`, which names what is wrong."""
    if problem := _header_problem(path):
        raise Invalid(f"This is not a whole safetensors file. {problem}")
    try:
        with safe_open(path, framework="numpy") as file:
            tensors = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
            shapes = {
                name: tensor.get_shape()
                for name, tensor in tensors.items()
                if tensor.get_dtype() in _FLOATS
            }
    except SafetensorError as error:
        raise Invalid(
            f"This safetensors file is truncated or damaged: {str(error)[:200]!r}."
        ) from error
    return layers_among(shapes)


def _header_problem(path: Path) -> str | None:
    """A safetensors file starts with its header's length in eight bytes, and then `{`."""
    with path.open("rb") as file:
        start = file.read(256)
    if start[8:9] == b"{":
        if int.from_bytes(start[:8], "little") > MAX_HEADER_BYTES:
            return f"Its header is larger than the limit of {MAX_HEADER_BYTES >> 20} MiB."
        return None
    for signature, problem in _OTHER_FORMATS.items():
        if start.lstrip().startswith(signature):
            return problem
    return "It has no safetensors header." if start else "It is empty."
