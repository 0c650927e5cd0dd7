"""A U-Net of two levels, as a network of your own. See docs/for-researchers.md."""

import torch
from torch import nn


def block(inputs, outputs, stride=1):
    """A convolution, with its normalisation and activation."""
    return nn.Sequential(nn.Conv3d(inputs, outputs, 3, stride, 1), nn.BatchNorm3d(outputs), nn.ReLU())


class MyNet(nn.Module):
    """Takes (batch, in_channels, x, y, z), and returns the logits (batch, out_channels, x, y, z)."""

    def __init__(self, in_channels, out_channels, width=8):
        super().__init__()
        self.fine = block(in_channels, width)
        wide = 4 * width
        self.coarse = nn.Sequential(block(width, wide, 2), block(wide, wide), nn.ConvTranspose3d(wide, width, 2, 2))
        self.head = nn.Sequential(block(2 * width, width), nn.Conv3d(width, out_channels, 1))

    def forward(self, images):
        fine = self.fine(images)
        return self.head(torch.cat([fine, self.coarse(fine)], 1))
