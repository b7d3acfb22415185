"""Runs the kernels that are made of the CASE macro (kernels/cases.cuh)."""

import re

import numpy as np

from faultbook_sim import simulated_gpu

from .host import KERNELS, Buffer, load, open_context, upload

COUNT = 1024


def evaluate(file, kernel, inputs, arch="sm_90"):
    """Each case's results as 64-bit words, for three arrays of COUNT inputs."""
    body = (KERNELS / file).read_text().split(f"CASES({kernel})")[1].split("\n}")[0]
    names = re.findall(r"CASE\(\s*(\w+)", body)
    words = np.stack([x.view(f"u{x.itemsize}").astype(np.uint64) for x in inputs], axis=1)
    with simulated_gpu(arch=arch.rstrip("a")):
        open_context()
        out = Buffer((len(names), COUNT), np.uint64)
        load(file, "--device-int128", arch=arch).run(kernel, COUNT // 128, 128, upload(words), out)
        return dict(zip(names, out.read(), strict=True))


def as_type(words, dtype):
    return words.astype(f"u{np.dtype(dtype).itemsize}").view(dtype)
