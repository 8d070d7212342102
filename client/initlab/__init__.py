"""The Python client of initlab: `initlab.Client`, and the errors in `initlab.errors`."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from initlab.client import Client

__all__ = ["Client"]


def __getattr__(name: str) -> Any:
    """The command lives in this package too, and must not pay for the client's imports."""
    if name != "Client":
        raise AttributeError(f"module 'initlab' has no attribute {name!r}")
    from initlab.client import Client

    return Client
