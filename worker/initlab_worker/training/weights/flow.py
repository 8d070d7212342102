"""A network's data flow, as a graph of the operations that depend on its input."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from initlab_worker.training.weights.weight import Weight


@dataclass(eq=False)
class Node:
    index: int
    operation: str
    """A function's name without its outer underscores, such as `add` or `relu`."""
    inputs: list["Node"]
    weights: list[Weight]
    """Those that it applies. They all belong to one module."""
    ancestry: int
    """A bit set of its own index and those of all nodes that it depends on."""
    zero_channels: dict["Node", tuple[int, ...]] = field(default_factory=dict)
    """For a sum that was run: the channels in which each of its inputs was all zero."""

    @property
    def has_matrix(self) -> bool:
        return any(weight.is_matrix for weight in self.weights)

    def descends_from(self, other: "Node") -> bool:
        return bool(self.ancestry >> other.index & 1)


class Flow:
    """The nodes are in the order of running."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.outputs: list[Node] = []

    def add(self, operation: str, inputs: Iterable[Node], weights: Sequence[Weight] = ()) -> Node:
        """An operation on the weights of several modules, as attention is, becomes a chain."""
        sources = list(dict.fromkeys(inputs))
        by_module = [list(held) for _, held in groupby(weights, lambda weight: weight.module)]
        for held in by_module or [[]]:
            ancestry = 1 << len(self.nodes)
            for source in sources:
                ancestry |= source.ancestry
            self.nodes.append(Node(len(self.nodes), operation, sources, held, ancestry))
            sources = self.nodes[-1:]
        return self.nodes[-1]

    def used(self) -> list[Node]:
        """The nodes that an output depends on."""
        return [node for node in self.nodes if any(o.descends_from(node) for o in self.outputs)]

    def fork(self, first: Node, second: Node) -> Node | None:
        """The latest node that both depend on."""
        shared = first.ancestry & second.ancestry
        return self.nodes[shared.bit_length() - 1] if shared else None

    def between(self, start: Node, end: Node) -> list[Node]:
        """The nodes on the paths from `start` to `end`, without `start`."""
        span = self.nodes[start.index + 1 : end.index + 1]
        return [node for node in span if node.descends_from(start) and end.descends_from(node)]


def by_parameter(weights: Sequence[Weight]) -> dict[int, list[Weight]]:
    """By the `id` of their parameter. Tied weights count as the first of them."""
    found = defaultdict(list)
    for weight in weights:
        if not weight.tied_to:
            found[id(weight.parameter)].append(weight)
    return found
