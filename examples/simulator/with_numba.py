"""A Numba kernel that goes one element too far. Run it under `faultbook-sim`."""

import numpy as np
from numba import cuda


@cuda.jit(lineinfo=True)
def scale(x):
    x[cuda.grid(1)] *= 2


x = cuda.to_device(np.ones(100, np.float32))
for threads in (100, 101):
    scale[1, threads](x)
    print(x.copy_to_host().sum(), flush=True)
