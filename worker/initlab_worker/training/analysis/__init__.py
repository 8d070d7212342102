"""Describe trained weights, layer by layer."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from initlab_shared.schemas.analyses import AnalysisResult
from initlab_shared.specs.analyses import AnalysisSpec
from initlab_worker.training.analysis.layer import describe
from initlab_worker.training.analysis.weights import open_safetensors, open_torchvision


def analyse(
    spec: AnalysisSpec, path: Path, on_progress: Callable[[int, int], object]
) -> AnalysisResult:
    """Describe the source's file at `path`. Raises an `InitlabError` if it cannot be read.

    `on_progress` is given the layers done and their total, and may raise to cancel.
    """
    weights = open_torchvision(path) if spec.source.torchvision else open_safetensors(path)
    layers = []
    for done, name in enumerate(weights.names):
        on_progress(done, len(weights.names))
        layers.append(describe(weights.label(name), weights.read(name), spec.bins))
    on_progress(len(layers), len(layers))
    with path.open("rb") as file:
        return AnalysisResult(layers=layers, sha256=hashlib.file_digest(file, "sha256").hexdigest())
