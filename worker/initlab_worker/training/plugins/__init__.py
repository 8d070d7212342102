"""Users' networks and initializers, from their files and from installed packages."""

from initlab_worker.training.plugins.functions import call, find
from initlab_worker.training.plugins.global_state import seeded
from initlab_worker.training.plugins.installed import discover
from initlab_worker.training.plugins.job import loaded

__all__ = ["call", "discover", "find", "loaded", "seeded"]
