"""The versions that a result depends on."""

import hashlib
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

NUMERICS = 1
"""Raise this when a spec would give other weights, batches or figures. It ends reuse."""

RELEASE = version("initlab")


@cache
def code_version() -> str:
    """The release and a digest of the code that trains, so that an edited checkout shows."""
    digest = hashlib.sha256()
    for package in ("initlab_shared", "initlab_worker"):
        found = find_spec(package)
        assert found is not None
        for path in sorted(Path(str(found.origin)).parent.rglob("*.py")):
            digest.update(path.read_bytes())
    return f"{RELEASE}+{digest.hexdigest()[:10]}"
