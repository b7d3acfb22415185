"""The entry points, grouped as in cuda.h. Importing a module registers its functions."""

from . import (
    contexts,
    copies,
    devices,
    general,
    graphs,
    launches,
    memory,
    modules,
    occupancy,
    streams,
)

__all__ = [
    "contexts",
    "copies",
    "devices",
    "general",
    "graphs",
    "launches",
    "memory",
    "modules",
    "occupancy",
    "streams",
]
