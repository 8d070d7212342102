"""The one description of a network's weights, for initializing and measuring them."""

from initlab_worker.training.weights.calls import watching
from initlab_worker.training.weights.description import describe
from initlab_worker.training.weights.places import Places, find_places
from initlab_worker.training.weights.weight import Weight

__all__ = ["Places", "Weight", "describe", "find_places", "watching"]
