"""Types that modules share without importing each other's dependencies."""

from typing import Any

Json = dict[str, Any]
"""A request or a reply, as plain data."""
