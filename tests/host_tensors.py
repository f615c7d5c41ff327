"""CPU tensors that stand for CUDA tensors, so that the bridge's GPU code runs without a GPU."""

import contextlib

import torch
from emulator import MODES, Emulator

from ctcfast.torch import _tensors
from ctcfast.torch._device import TorchDevice


class EmulatedTorchDevice(TorchDevice):
    def __init__(self, emulator):
        super().__init__(torch.device("cpu"))
        self.emulator, self.activate, self.queue = emulator, emulator.activate, emulator.queue


class StandInTorchDevice(TorchDevice):
    """Launches through CuPy, on a stream of the stand-in's."""

    def __init__(self, stream=0):
        super().__init__(torch.device("cpu"))
        self.index, self.activate, self.stream = 0, contextlib.nullcontext, lambda: stream


def pretend(set_attribute, device, is_on_device):
    set_attribute(_tensors, "device_for", lambda tensor: device if is_on_device(tensor) else None)
    set_attribute(_tensors, "is_on_gpu", lambda value: torch.is_tensor(value) and is_on_device(value))


def emulate(monkeypatch, is_on_device):
    device = EmulatedTorchDevice(Emulator(MODES[2]))
    pretend(monkeypatch.setattr, device, is_on_device)
    return device.emulator
