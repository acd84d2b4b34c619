"""A segmenter for CamVid that trains in a minute: ResNet-18 and a light decoder. See `trained_models.py`."""

import timm
import torch.nn.functional as F
from torch import nn

CLASSES = 11
WIDTH = 32


class Decoder(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.laterals = nn.ModuleList(
            nn.Sequential(nn.Conv2d(each, WIDTH, 1, bias=False), nn.BatchNorm2d(WIDTH)) for each in channels
        )
        self.mix = nn.Sequential(nn.Conv2d(WIDTH, WIDTH, 3, padding=1), nn.BatchNorm2d(WIDTH), nn.ReLU())
        self.classes = nn.Conv2d(WIDTH, CLASSES, 1)

    def forward(self, levels):
        *finer, merged = (lateral(level) for lateral, level in zip(self.laterals, levels, strict=True))
        for level in reversed(finer):
            merged = level + F.interpolate(merged, level.shape[2:], mode="bilinear")
        return self.classes(self.mix(merged.relu()))


class Segmenter(nn.Module):
    def __init__(self, pretrained):
        super().__init__()
        self.backbone = timm.create_model(
            "resnet18.a1_in1k", pretrained=pretrained, features_only=True, out_indices=(1, 2, 3, 4)
        )
        self.decoder = Decoder(self.backbone.feature_info.channels())

    def forward(self, pixels):
        return F.interpolate(self.decoder(self.backbone(pixels)), pixels.shape[2:], mode="bilinear")


def segmenter(pretrained=False):
    return Segmenter(pretrained)
