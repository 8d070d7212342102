"""Layer statistics and the findings drawn from them. Measuring never changes the run."""

from initlab_worker.training.measuring.observer import Observer
from initlab_worker.training.measuring.probe import batch_statistics

__all__ = ["Observer", "batch_statistics"]
