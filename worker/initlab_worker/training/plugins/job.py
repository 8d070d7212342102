"""A job's plug-ins, from their import to the job's end, and the errors that they raise."""

import logging
import re
import traceback
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch

from initlab_shared.errors import InitlabError, Invalid, NotFound
from initlab_shared.specs.jobs import JobSpec
from initlab_shared.specs.options import PluginOptions
from initlab_shared.specs.plugins import PLUGIN_KINDS, PluginKind
from initlab_shared.user_code import bundle
from initlab_shared.user_code.bundle import Bundle
from initlab_worker.training.checkpoints import DamagedCheckpoint
from initlab_worker.training.hardware import is_out_of_memory
from initlab_worker.training.plugins import global_state, importing
from initlab_worker.training.plugins.functions import Found, of_this_job
from initlab_worker.training.plugins.installed import installed, options_class

log = logging.getLogger(__name__)

_MAX_FRAMES = 10
_NOT_THE_CODES = (InitlabError, DamagedCheckpoint, MemoryError, torch.AcceleratorError)
"""These have handling of their own. After a CUDA error the process must be replaced."""
_PACKAGE = re.compile(rf"{importing.PREFIX}\d+[./]")


@contextmanager
def loaded(spec: JobSpec, folder: Path | None) -> Iterator[None]:
    """Import the job's code. In the block its errors become `Invalid`, which is never retried."""
    parts = {kind: getattr(spec, kind) for kind in PLUGIN_KINDS}
    named = {kind: part for kind, part in parts.items() if isinstance(part, PluginOptions)}
    if not named:
        yield
        return
    bundles = {k: _read(part, folder) for k, part in named.items() if not _is_installed(k, part)}
    files = [
        f"/{path}"
        for kind in named.keys() - bundles.keys()
        if (found := installed(kind).get(named[kind].name))
        for path in found.copy.files
    ]
    with ExitStack() as stack:
        stack.enter_context(global_state.patches_undone())
        stack.enter_context(global_state.settings_restored())
        packages = stack.enter_context(importing.packages(list(bundles.values())))
        try:
            stack.callback(of_this_job.reset, of_this_job.set(_import(bundles, packages)))
            yield
        except (Exception, SystemExit, KeyboardInterrupt) as error:
            if isinstance(error, _NOT_THE_CODES) or is_out_of_memory(error):
                raise
            names = " with ".join(part.name for part in named.values())
            raise Invalid(_explain(error, names, files)) from error


def _is_installed(kind: PluginKind, part: PluginOptions) -> bool:
    """Jobs of 0.1.0 have no digest, and are claimed by the version of their plug-in."""
    found = installed(kind).get(part.name)
    return part.code_digest in (None, found and found.plugin.code_digest)


def _read(part: PluginOptions, folder: Path | None) -> Bundle:
    assert folder is not None
    try:
        return bundle.read(str(part.code_digest), folder)
    except NotFound as error:
        raise Invalid(
            f"{part.name} was not run. {error} Give every worker the folder that the command "
            "writes, as INITLAB_PLUGINS, and submit it again."
        ) from None


def _import(
    bundles: Mapping[PluginKind, Bundle], packages: Mapping[str, importing.Package]
) -> dict[PluginKind, Found]:
    found = {}
    for kind, code in bundles.items():
        with global_state.seeded(0):
            function = packages[code.digest].function_of(code)
        found[kind] = Found(function, options_class(kind, function) if code.installed else None)
    return found


def _explain(error: BaseException, names: str, files: Collection[str]) -> str:
    """The error, and the frames of its traceback that are in the user's own files."""
    lines = [
        f'  File "{frame.filename}", line {frame.lineno}, in {frame.name}\n    {frame.line}'
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename.startswith(importing.PREFIX) or frame.filename.endswith(tuple(files))
    ]
    if not lines:  # As in a backward pass, or in a layer of an nn.Sequential.
        log.warning("%s failed outside its own files", names, exc_info=error)
    text = f"{type(error).__name__}: {str(error)[:1500]}".removesuffix(": ")
    if isinstance(error, ModuleNotFoundError):
        text += ". It is not installed on the worker, and is no file beside yours."
    elif isinstance(error, StopIteration):
        text += ". `batches` ends after one epoch: `itertools.cycle(batches)` repeats it."
    return _PACKAGE.sub("", "\n".join([f"{names} failed with {text}", *lines[-_MAX_FRAMES:]]))
