from itertools import cycle, islice

import torch
from torch import nn
from torch.func import functional_call


def tuned(model: nn.Module, batches, steps: int = 30, rate: float = 0.05) -> None:
    """He normal, then a scale for each layer, learned so that one SGD step lowers the loss most."""
    weights = {name: each for name, each in model.named_parameters() if each.dim() > 1}
    for weight in weights.values():
        nn.init.kaiming_normal_(weight)
    log_scales = torch.zeros(len(weights), requires_grad=True)
    optimizer = torch.optim.Adam([log_scales], lr=rate)

    def loss(values, batch):
        images, labels = batch
        logits = functional_call(model, dict(zip(weights, values, strict=True)), images)
        return nn.functional.cross_entropy(logits, labels)

    batches = cycle(batches)
    for first in islice(batches, steps):
        scaled = [w * s for w, s in zip(weights.values(), log_scales.exp(), strict=True)]
        gradients = torch.autograd.grad(loss(scaled, first), scaled, create_graph=True)
        stepped = [w - 0.01 * g for w, g in zip(scaled, gradients, strict=True)]
        optimizer.zero_grad()
        loss(stepped, next(batches)).backward()
        optimizer.step()

    with torch.no_grad():
        for weight, log_scale in zip(weights.values(), log_scales, strict=True):
            weight *= log_scale.exp()
