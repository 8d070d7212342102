"""Speed-ups are applied to a twin of the network, and the network itself stays plain."""

import copy
from collections.abc import Callable
from itertools import chain

from torch import nn

StandIn = Callable[[str, nn.Module], nn.Module | None]
"""Given a module and its name, what to run in its place, or None to keep it."""


def twin_of(network: nn.Module, *stand_ins: StandIn) -> nn.Module:
    """A copy of the modules that shares the network's parameters and buffers."""
    shared = {id(tensor): tensor for tensor in chain(network.parameters(), network.buffers())}
    twin = copy.deepcopy(network, shared)
    for name, module in list(twin.named_modules(remove_duplicate=False))[1:]:
        for stand_in in stand_ins:
            if (replacement := stand_in(name, module)) is not None:
                twin.set_submodule(name, replacement)
    return twin
