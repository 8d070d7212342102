"""Small modules that initlab did not write. Each function gives one, with a batch of its inputs."""

import torch
from torch import nn


def _images():
    return torch.randn(6, 3, 32, 32, generator=torch.Generator().manual_seed(0))


class SequenceFirst(nn.Module):
    """PyTorch's own encoder layers on 16 patches, as (tokens, batch, units)."""

    def __init__(self, dropout=0.1, norm_first=False):
        super().__init__()
        self.patches = nn.Conv2d(3, 16, 8, stride=8)
        self.positions = nn.Parameter(0.02 * torch.randn(16, 1, 16))
        layer = nn.TransformerEncoderLayer(16, 2, 40, dropout, norm_first=norm_first)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.head = nn.Linear(16, 10)

    def forward(self, x):
        tokens = self.patches(x).flatten(2).permute(2, 0, 1) + self.positions
        return self.head(self.encoder(tokens).mean(0))


class LanguageModel(nn.Module):
    def __init__(self, words=50, width=32):
        super().__init__()
        self.embedding = nn.Embedding(words, width, padding_idx=0)
        self.lstm = nn.LSTM(width, width, batch_first=True)
        self.head = nn.Linear(width, words)
        self.head.weight = self.embedding.weight

    def forward(self, ids):
        return self.head(self.lstm(self.embedding(ids))[0][:, -1])


def generator():
    module = nn.Sequential(
        nn.ConvTranspose2d(16, 32, 4, bias=False),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.ConvTranspose2d(32, 24, 4, 2, 1, groups=2),
        nn.InstanceNorm2d(24, affine=True),
        nn.ReLU(),
        nn.Conv2d(24, 3, 3, dilation=2),
    )
    return module, torch.randn(6, 16, 1, 1, generator=torch.Generator().manual_seed(0))


def torchvision_vit():
    from torchvision.models import VisionTransformer

    return VisionTransformer(32, 8, 2, 2, 16, 32, num_classes=10), _images()


def swin():
    from torchvision.models import SwinTransformer

    return SwinTransformer([4, 4], 8, [2, 1], [2, 2], [4, 4], num_classes=10), _images()


def mobilenet():
    from torchvision.models import mobilenet_v3_small

    return mobilenet_v3_small(width_mult=0.25, num_classes=10), _images()


def timm_vit():
    from timm.models import VisionTransformer

    sizes = {"embed_dim": 16, "depth": 2, "num_heads": 2, "init_values": 0.1}
    return VisionTransformer(32, 8, num_classes=10, **sizes), _images()


def convnext():
    from timm.models import ConvNeXt

    return ConvNeXt(num_classes=10, depths=(1,) * 4, dims=(8,) * 4, conv_mlp=True), _images()


def se_resnet():
    from timm.models.resnet import BasicBlock, ResNet

    sizes = {"layers": (1, 1, 1, 1), "channels": (8, 8, 16, 16), "zero_init_last": False}
    return ResNet(BasicBlock, num_classes=10, block_args={"attn_layer": "se"}, **sizes), _images()


FOREIGN = {
    "encoder": lambda: (SequenceFirst(), _images()),
    "language model": lambda: (LanguageModel(), torch.arange(42).view(6, 7)),
    "generator": generator,
    "torchvision vit": torchvision_vit,
    "swin": swin,
    "mobilenet": mobilenet,
    "timm vit": timm_vit,
    "convnext": convnext,
    "se resnet": se_resnet,
}
