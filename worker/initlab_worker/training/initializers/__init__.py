"""The initializers. Each is a function registered with `rules.draw` for its class of options."""

from initlab_worker.training.initializers import classic, from_data, heavy_tailed, structured
from initlab_worker.training.initializers.apply import initialize_job
from initlab_worker.training.initializers.own_module import initialize
from initlab_worker.training.initializers.rules import Drawn, WeightLayer

__all__ = [
    "Drawn",
    "WeightLayer",
    "classic",
    "from_data",
    "heavy_tailed",
    "initialize",
    "initialize_job",
    "structured",
]
