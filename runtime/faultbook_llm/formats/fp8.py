"""FP8 (E4M3) weights, scaled by tensor, channel or block.

transformers calls the scales `weight_scale_inv`, and compressed-tensors and ModelOpt
`weight_scale`. All three multiply by them.
"""

import numpy as np

from faultbook_errors import DamagedTensor, InvalidLinearWeight

from ..checkpoint.shards import Tensors
from .layouts import Fp8, HostMatrix
from .scales import Grid, device_group, spread
from .schemes import block_size
from .stored import Format, Repacked, Shape, StoredMatrix, flat, take_present


class Float8(Format):
    def matrix(self, tensors: Tensors, module: str, shape: Shape) -> StoredMatrix | None:
        name = module if module in tensors else f"{module}.weight"
        scaled = self.settings.values or f"{name}_scale" in tensors
        if tensors.dtype(name) != "F8_E4M3" or not scaled:
            return None
        codes, cols = tensors.take(name), shape[-1]
        if codes.shape != shape:
            raise codes.blame(InvalidLinearWeight(name, shape, codes.shape))
        scales = take_present(tensors, f"{name}_scale_inv") or tensors.take(f"{name}_scale")
        grid = Grid.of(scales, shape, block_size(self.settings))
        layout = Fp8() if grid.across == 1 else Fp8(device_group(module, cols, grid.width))
        for unused in f"{module}.activation_scale", f"{module}_activation_scale":
            take_present(tensors, unused)

        def read(first: int, count: int) -> HostMatrix:
            rows = codes.rows(first, count).map_bits()
            if (rows & 0x7F).max() == 0x7F:
                raise DamagedTensor.NotNumber(codes.name, str(codes.path))
            own = grid.of_rows(scales.map(), first, count).astype(np.float32)
            if layout.has_scales:
                return HostMatrix(rows, spread(own, grid.width, cols, layout.group))
            return HostMatrix(rows, global_scale=own.ravel())

        return Repacked(module, layout, *flat(shape), codes, read=read)
