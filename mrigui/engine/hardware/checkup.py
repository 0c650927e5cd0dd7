"""A one-second check of a device: whether it computes what the CPU does, and how fast."""

import time
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from mrigui.engine.hardware import devices
from mrigui.engine.hardware.trial import fault_of
from mrigui.errors import cause_of

_SECONDS = 1.0
_CHANNELS = 32
_SIDE = 32
_KERNEL = 3
_OPERATIONS = 2 * _CHANNELS**2 * _KERNEL**3 * _SIDE**3
_LARGEST_ERROR = 0.01
"""As a share of the largest value. A card's convolutions may round to 10 bits."""


@dataclass(frozen=True)
class DeviceCheck:
    """What the check of one device found. With a fault, there are no figures."""

    name: str
    """As the setting `device` takes it."""
    description: str = ""
    gigabytes: float | None = None
    gigaflops: float | None = None
    fault: str = ""


def check(name: str) -> DeviceCheck:
    """Run a 3D convolution and an FFT on a device, compare them with the CPU's, and time the convolution."""
    if fault := fault_of(name):
        return DeviceCheck(name, fault=fault)
    device = torch.device(name)
    generator = torch.Generator().manual_seed(0)
    image = torch.randn(1, _CHANNELS, _SIDE, _SIDE, _SIDE, generator=generator)
    kernel = torch.randn(_CHANNELS, _CHANNELS, _KERNEL, _KERNEL, _KERNEL, generator=generator)
    expected = _spectrum(image, kernel)
    try:
        image_there = image.to(device)
        kernel_there = kernel.to(device)
        found = _spectrum(image_there, kernel_there).cpu()
        gigaflops = _speed(image_there, kernel_there)
    except RuntimeError as error:
        return DeviceCheck(name, fault=f"The device {name} failed its check ({cause_of(error)}): set device to cpu.")
    if not (found - expected).abs().max() <= _LARGEST_ERROR * expected.max():
        return DeviceCheck(name, fault=f"The device {name} computes wrong values: update its driver, and use the CPU.")
    description = devices.describe(device, devices.mixed_precision(device, "auto"))
    return DeviceCheck(name, description, round(devices.total_memory(device) / devices.GIGABYTE, 1), round(gigaflops))


def _spectrum(image: Tensor, kernel: Tensor) -> Tensor:
    spectrum: Tensor = torch.fft.fft2(functional.conv3d(image, kernel, padding="same"))
    return spectrum.abs()


def _speed(image: Tensor, kernel: Tensor) -> float:
    """The convolution's billions of operations a second."""
    began = time.perf_counter()
    count = 0
    while not count or time.perf_counter() - began < _SECONDS:
        result = functional.conv3d(image, kernel, padding="same")
        count += 1
    result.sum().item()  # waits for a GPU to finish
    return count * _OPERATIONS / (time.perf_counter() - began) / 1e9
