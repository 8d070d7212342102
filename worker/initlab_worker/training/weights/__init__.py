"""The one description of a network's weights, for initializing and measuring them."""

from initlab_worker.training.weights.description import describe
from initlab_worker.training.weights.weight import Weight

__all__ = ["Weight", "describe"]
