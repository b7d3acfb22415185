"""Launches scale.cu through cuda.core, and then too far. Run it under `faultbook-sim`."""

from pathlib import Path

import numpy as np
from cuda.core import (
    Device,
    LaunchConfig,
    LegacyPinnedMemoryResource,
    Program,
    ProgramOptions,
    launch,
)

device = Device()
device.set_current()
stream = device.create_stream()
options = ProgramOptions(name="scale.cu", arch=f"sm_{device.arch}", lineinfo=True)
source = Path(__file__).with_name("scale.cu").read_text()
scale = Program(source, "c++", options).compile("cubin").get_kernel("scale")

buffer = LegacyPinnedMemoryResource().allocate(400)
x = np.from_dlpack(buffer).view(np.float32)
x[:] = 1
for threads in (100, 101):
    launch(stream, LaunchConfig(grid=1, block=threads), scale, buffer, np.float32(2), np.int32(100))
    stream.sync()
    print(x.sum(), flush=True)
