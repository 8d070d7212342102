"""The mode in which a network is probed."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm


@contextmanager
def batch_statistics(network: nn.Module) -> Iterator[None]:
    """Normalize by each batch's own statistics, with the buffers left alone and dropout off.

    Fresh batch-norm layers do not normalize in eval mode, and a healthy network seems to explode.
    """
    modes = {module: module.training for module in network.modules()}
    tracking = {norm: norm.track_running_stats for norm in modes if isinstance(norm, _BatchNorm)}
    dropouts = {rnn: rnn.dropout for rnn in modes if isinstance(rnn, nn.RNNBase)}
    try:
        network.eval()
        for rnn in dropouts:  # cuDNN has a backward pass for them in training mode only.
            rnn.training, rnn.dropout = True, 0.0
        for norm in tracking:
            norm.training, norm.track_running_stats = True, False
        yield
    finally:
        for module, training in modes.items():
            module.training = training
        for norm, tracks in tracking.items():
            norm.track_running_stats = tracks
        for rnn, dropout in dropouts.items():
            rnn.dropout = dropout
