"""The Python client of initlab: `initlab.Client`, and the errors in `initlab.errors`."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from initlab.client import Client

__all__ = ["Client"]


def __getattr__(name: str) -> Any:
    """Import `Client` on first use, so that the command, also in this package, starts quickly."""
    if name != "Client":
        raise AttributeError(f"module 'initlab' has no attribute {name!r}")
    from initlab.client import Client

    return Client
