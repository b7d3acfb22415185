"""Devices, buffers, kernels and graphs. Nothing here knows about models."""

from .buffer import Buffer
from .device import Device
from .graph import Graph
from .module import Kernel, Module
from .opening import open_device
from .registry import KernelUsage

__all__ = ["Buffer", "Device", "Graph", "Kernel", "KernelUsage", "Module", "open_device"]
