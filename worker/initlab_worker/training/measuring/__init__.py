"""Layer statistics and the findings drawn from them. Measuring never changes the run."""

from initlab_worker.training.measuring.modes import batch_statistics
from initlab_worker.training.measuring.observer import Observer

__all__ = ["Observer", "batch_statistics"]
