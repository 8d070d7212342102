"""Describe trained weights, layer by layer."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from initlab_shared.schemas.analyses import AnalysisResult
from initlab_shared.specs.analyses import AnalysisSpec
from initlab_worker.training.analysis.layer import describe
from initlab_worker.training.analysis.weights import open_safetensors, open_torchvision


def analyse(
    spec: AnalysisSpec, path: Path | None, on_progress: Callable[[int, int], object]
) -> AnalysisResult:
    """`path` is the source's safetensors file, or None for a torchvision model.

    `on_progress` is given the layers done and their total, and may raise to cancel.
    A fault of the source raises an `InitlabError`.
    """
    if path is None:
        assert spec.source.torchvision is not None
        weights = open_torchvision(spec.source.torchvision, lambda: on_progress(0, 0))
    else:
        weights = open_safetensors(path)
    layers = []
    for done, name in enumerate(weights.names):
        on_progress(done, len(weights.names))
        layers.append(describe(weights.label(name), weights.read(name), spec.bins))
    on_progress(len(layers), len(layers))
    with weights.path.open("rb") as file:
        return AnalysisResult(layers=layers, sha256=hashlib.file_digest(file, "sha256").hexdigest())
