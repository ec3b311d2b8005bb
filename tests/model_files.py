"""Networks as users bring them."""

OUR_STYLE = """
import torch.nn.functional as F
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(25, 32, 3, padding=1), nn.BatchNorm2d(32), nn.Conv2d(32, 400, 1))
        self.unused = nn.Linear(32, 32)

    def forward(self, luma):
        views = luma.flatten(1, 2)
        return (F.interpolate(views, scale_factor=4) + F.pixel_shuffle(self.body(views), 4)).unflatten(1, (5, 5))


def build():
    return Net()
"""

# Like some of BasicLFSR's own, it calls `.cuda()`.
BASICLFSR_STYLE = """
import torch
import torch.nn.functional as F
from torch import nn


class get_model(nn.Module):
    def __init__(self, args):
        super().__init__()
        self.views, self.scale = args.angRes_in, args.scale_factor
        self.conv = nn.Conv2d(1, 1, 1)

    def forward(self, mosaic, info):
        assert info == [self.views, self.views]
        return F.interpolate(self.conv(mosaic), scale_factor=self.scale) + torch.zeros(1).cuda()


def weights_init(module):
    if isinstance(module, nn.Conv2d):
        nn.init.constant_(module.weight, 0.5)
        nn.init.zeros_(module.bias)
"""

BATCH_NORMED = """
from torch import nn


def build():
    layers = nn.Conv2d(25, 16, 1), nn.BatchNorm2d(16), nn.Conv2d(16, 400, 1), nn.PixelShuffle(4)
    return nn.Sequential(nn.Flatten(1, 2), *layers, nn.Unflatten(1, (5, 5)))
"""
