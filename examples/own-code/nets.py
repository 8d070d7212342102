from torch import nn


def tiny(num_classes: int, in_channels: int, image_size: int, width: int = 16) -> nn.Module:
    """Two strided convs and a linear classifier, with no normalization."""
    return nn.Sequential(
        nn.Conv2d(in_channels, width, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Conv2d(width, 2 * width, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(2 * width * ((image_size + 3) // 4) ** 2, num_classes),
    )
