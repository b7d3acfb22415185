"""`faultbook-llm quantize`."""

import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from faultbook_errors import InvalidSetting, converting

from .._extras import needs_extra
from .._progress import progress_bar
from . import options, terminal
from .sizes import format_size


class Format(StrEnum):
    affine = "affine"
    nvfp4 = "nvfp4"


@contextmanager
def _exiting_on_signals() -> Iterator[None]:
    """By default these end the process at once, which would leave the draft behind."""
    with ExitStack() as restore:
        for number in signal.SIGTERM, signal.SIGHUP:
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, lambda caught, _: sys.exit(128 + caught))
                restore.callback(signal.signal, number, signal.SIG_DFL)
        yield


def quantize(
    model: options.ModelName,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A folder that is new or empty.")],
    layout: Annotated[
        Format, typer.Option("--format", help="MLX's affine layout, or compressed-tensors' NVFP4.")
    ] = Format.affine,
    bits: Annotated[int, typer.Option(metavar="N", help="Affine: 2, 3, 4, 5, 6 or 8.")] = 4,
    group_size: Annotated[
        int | None, typer.Option(metavar="N", help="Affine: 32, 64 (default) or 128.")
    ] = None,
) -> None:
    """Write a quantized copy of a dense model."""
    with needs_extra("llm"):
        from ..checkpoint.location import locate
        from ..checkpoint.writer import check_unused
        from ..formats.layouts import AFFINE_BITS, AFFINE_GROUPS
        from ..formats.mlx import MlxEncoder
        from ..formats.nvfp4 import NvFp4Encoder
        from ..models.contents import read_config, read_contents
        from ..models.problems import Problems
        from ..models.quantize import Conversion

    if layout == Format.affine:
        group = 64 if group_size is None else group_size
        allowed = {"--bits": (bits, AFFINE_BITS), "--group-size": (group, AFFINE_GROUPS)}
        for name, (value, choices) in allowed.items():
            if value not in choices:
                raise InvalidSetting.OneOf(name, str(value), ", ".join(map(str, choices)))
    else:
        for name, given, only in (("--bits", bits, 4), ("--group-size", group_size, 16)):
            if given not in (None, only):
                raise InvalidSetting.FixedForNvFp4(name, str(given), only)
    encoder = MlxEncoder(bits, group) if layout == Format.affine else NvFp4Encoder()
    with converting():
        check_unused(out)
    shown, location = sys.stderr.isatty(), locate(model)
    read_config(location.container, Problems())
    location.fetch_weights(shown)
    conversion = Conversion(read_contents(location.container, Problems()), encoder)
    with (
        _exiting_on_signals(),
        progress_bar("Quantizing", conversion.source_bytes, shown) as advance,
    ):
        conversion.write(out, advance)
    if dense := conversion.left_dense:
        terminal.say(
            f"{len(dense)} matrices stay dense, such as {dense[0].module}, "
            f"because their rows do not make groups of {encoder.layout.group}"
        )
    sizes = conversion.source_bytes, (out / "model.safetensors").stat().st_size
    before, after = map(format_size, sizes)
    print(terminal.printable(f"wrote {out}: {encoder.layout}, {after}, down from {before}"))
