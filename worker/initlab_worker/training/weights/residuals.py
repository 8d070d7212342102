"""Finding the residual branches and the classifier in a network's data flow."""

from collections.abc import Container, Iterable, Iterator

from initlab_worker.training.weights.branches import ResidualBranch
from initlab_worker.training.weights.flow import Flow, Node
from initlab_worker.training.weights.weight import Weight

_SUMS = ("add", "addcmul")
_RECTIFIERS = ("relu", "relu6", "hardtanh", "threshold", "clamp", "clamp_min", "clip")
_PADDINGS = ("pad", "cat", "concat", "zeropad2d", "zeropad3d", "constantpad3d")


class Unclear(Exception):
    """The data flow does not say which layers form a residual branch."""


def traced(flow: Flow) -> list[ResidualBranch]:
    """Wherever two paths from one tensor are summed, and one of them has a matrix."""
    gates = _gates(flow)
    branches: dict[Node, ResidualBranch] = {}
    for total, fork, sides in _junctions(flow, _SUMS):
        sides = [[node for node in side if node not in gates] for side in sides]
        shortcut, path = sorted(sides, key=_length)
        if total in gates or not _length(path):
            continue
        if _length(shortcut) > 1 or _length(shortcut) == _length(path):
            raise Unclear(
                f"the paths through {_name(shortcut)} and {_name(path)} are summed, and neither "
                "is plainly the shortcut"
            )
        if any(node in branches for node in (*path, *shortcut)):
            raise Unclear(f"the block of {_name(path)} has another residual block inside it")
        if len(ends := _ends([path[-1]], gates, {fork})) > 1:
            raise Unclear(f"the branch of {_name(path)} does not end in a single layer")
        branches[total] = ResidualBranch(
            [weight for node in path for weight in node.weights if _acts_on_signal(node, weight)],
            _length(path),
            _rectified(path, ends.pop()),
            _padded(total, shortcut),
        )
    return list(branches.values())


def classifier(flow: Flow) -> Weight | None:
    """The last matrix, if all that the network outputs comes through it."""
    ends = _ends(flow.outputs)
    weights = ends.pop().weights if len(ends) == 1 else []
    return next((weight for weight in weights if weight.kind in ("conv", "linear")), None)


def _junctions(
    flow: Flow, operations: tuple[str, ...]
) -> Iterator[tuple[Node, Node, list[list[Node]]]]:
    """Each such operation on two tensors, with the node where they forked and the two paths."""
    for node in flow.used():
        joins = node.operation in operations and len(node.inputs) == 2
        if joins and (fork := flow.fork(*node.inputs)):
            yield node, fork, [flow.between(fork, end) for end in node.inputs]


def _gates(flow: Flow) -> set[Node]:
    """The nodes of `g` in every `x * g(x)`, such as squeeze-and-excite."""
    gates: set[Node] = set()
    for _, _, sides in _junctions(flow, ("mul",)):
        main, gate = sorted(sides, key=_length)
        if _length(gate) and not _length(main):
            gates.update(gate)
    return gates


def _length(nodes: list[Node]) -> int:
    """The most matrices on any path through these nodes."""
    lengths: dict[Node, int] = {}
    for node in nodes:
        lengths[node] = node.has_matrix + max(lengths.get(source, 0) for source in node.inputs)
    return max(lengths.values(), default=0)


def _ends(
    starts: Iterable[Node], skipped: Container[Node] = (), stops: Container[Node] = ()
) -> set[Node]:
    """Going backwards, where each path first meets a matrix, a stop or the network's input."""
    ends, seen, waiting = set(), set(), list(starts)
    while waiting:
        if (node := waiting.pop()) in seen or node in skipped:
            continue
        seen.add(node)
        if node.has_matrix or node in stops or not node.inputs:
            ends.add(node)
        else:
            waiting += node.inputs
    return ends


def _acts_on_signal(node: Node, weight: Weight) -> bool:
    """Of the other parameters, scales count and offsets do not."""
    return weight.kind != "other" or node.operation == "mul"


def _rectified(path: list[Node], end: Node) -> frozenset[Weight]:
    tail = [node for node in path if node.descends_from(end)]
    relus = [node for node in tail if node.operation in _RECTIFIERS]
    before = [node for node in tail if any(relu.descends_from(node) for relu in relus)]
    return frozenset(weight for node in before for weight in node.weights)


def _padded(total: Node, shortcut: list[Node]) -> tuple[int, ...]:
    if _length(shortcut) or not any(node.operation in _PADDINGS for node in shortcut):
        return ()
    if shortcut[-1] not in total.zero_channels:
        raise Unclear("a shortcut pads its input, and only a batch can show with which channels")
    return total.zero_channels[shortcut[-1]]


def _name(path: list[Node]) -> str:
    return next(w.name for node in reversed(path) for w in node.weights if w.is_matrix)
