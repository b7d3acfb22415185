"""`faultbook-llm quantize`."""

import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from faultbook_errors import FaultbookError, InvalidSetting, ModelError, converting

from .._extras import needs_extra
from .._progress import progress_bar
from . import options, terminal
from .sizes import format_size

if TYPE_CHECKING:
    from ..formats.stored import Encoder
    from ..quantize.conversion import Conversion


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
    uniform: Annotated[
        bool, typer.Option("--uniform", help="Affine: give sensitive matrices no more bits.")
    ] = False,
    calibrate: Annotated[
        Path | None,
        typer.Option(metavar="TEXTFILE", help="Compensate errors on the inputs that a text gives."),
    ] = None,
    calibration_tokens: Annotated[
        int, typer.Option(metavar="N", min=1, help="The most of that text to use.")
    ] = 16384,
    measure: Annotated[bool, typer.Option(help="Compare the result with the original.")] = True,
) -> None:
    """Write a quantized copy of a dense model."""
    with needs_extra("llm"):
        from ..checkpoint.container import Folder
        from ..checkpoint.location import locate
        from ..checkpoint.writer import check_unused
        from ..models.contents import read_config, read_contents
        from ..models.decoder import Decoder
        from ..models.problems import Problems
        from ..quantize.calibration import calibrating
        from ..quantize.conversion import Conversion

        encoder = _encoder(layout, bits, group_size)
    with converting():
        check_unused(out)
    text = None if calibrate is None else _read_calibration(calibrate)
    shown, location = sys.stderr.isatty(), locate(model)
    if not isinstance(location.container, Folder):
        raise InvalidSetting.QuantizeGguf(model)
    read_config(location.container, Problems())
    location.fetch_weights(shown)
    source = location.container.path
    contents = read_contents(location.container, Problems())
    conversion = Conversion(contents, encoder, uniform)
    with _exiting_on_signals(), ExitStack() as stack:
        calibration = None
        if text is not None:
            products = conversion.products
            calibration = stack.enter_context(
                calibrating(source, text, calibration_tokens, products)
            )
            terminal.say(f"calibrating on {calibration.tokens:,} tokens")
        advance = stack.enter_context(progress_bar("Quantizing", conversion.source_bytes, shown))
        conversion.write(out, advance, calibration)
    _report(conversion, encoder, out)
    if not measure:
        return
    sys.stdout.flush()
    try:
        if isinstance(contents.spec, Decoder):
            _report_divergence(source, out, calibration.held_out if calibration else [])
        else:
            _report_likeness(source, out)
    except FaultbookError as error:
        # The output is whole by now, so a model too large to run here is no failure.
        terminal.say(f"the divergence was not measured: {error}")


def _read_calibration(path: Path) -> str:
    from ..checkpoint.files import read_text

    try:
        return read_text(path)
    except ModelError as error:
        if isinstance(cause := error.__cause__, UnicodeDecodeError):
            raise InvalidSetting.TextEncoding(
                str(path), cause.encoding.upper(), cause.start
            ) from cause
        raise


def _encoder(layout: Format, bits: int, group_size: int | None) -> "Encoder":
    from ..formats.layouts import AFFINE_BITS, AFFINE_GROUPS
    from ..formats.mlx import MlxEncoder
    from ..formats.nvfp4 import NvFp4Encoder

    if layout == Format.nvfp4:
        for name, given, only in (("--bits", bits, 4), ("--group-size", group_size, 16)):
            if given not in (None, only):
                raise InvalidSetting.FixedForNvFp4(name, str(given), only)
        return NvFp4Encoder()
    group = 64 if group_size is None else group_size
    allowed = {"--bits": (bits, AFFINE_BITS), "--group-size": (group, AFFINE_GROUPS)}
    for name, (value, choices) in allowed.items():
        if value not in choices:
            raise InvalidSetting.OneOf(name, str(value), ", ".join(map(str, choices)))
    return MlxEncoder(bits, group)


def _report(conversion: "Conversion", encoder: "Encoder", out: Path) -> None:
    if dense := conversion.left_dense:
        terminal.say(
            f"{len(dense)} matrices stay dense, such as {dense[0].module}, "
            f"because their rows do not make groups of {encoder.layout.group}"
        )
    sizes = conversion.source_bytes, (out / "model.safetensors").stat().st_size
    before, after = map(format_size, sizes)
    print(terminal.printable(f"wrote {out}: {encoder.layout}, {after}, down from {before}"))
    layouts = conversion.layouts.values()
    if wider := sum(own != encoder.layout for own in layouts):
        print(f"{wider} of its {len(layouts)} packed matrices are sensitive, and have more bits")


def _report_divergence(source: Path, out: Path, held_out: list[list[int]]) -> None:
    from ..quantize.divergence import compare

    found = compare(source, out, held_out)
    text = "the text that calibration did not see" if held_out else "Python's language reference"
    print(
        f"KL divergence {found.mean:.4f}, and the same top token {found.agreement:.1%} of the time,"
    )
    print(f"on {found.tokens:,} tokens of {text}")


def _report_likeness(source: Path, out: Path) -> None:
    from ..quantize.divergence import compare_encoders

    a, b = compare_encoders(source, out)
    if a.ndim == 1:
        worst, spread = abs(a - b).max(), a.max() - a.min()
        print(f"scores differ by at most {worst:.3g}, in a range of {spread:.3g},")
    else:
        cosines = (a * b).sum(1) / ((a * a).sum(1) * (b * b).sum(1)) ** 0.5
        print(f"cosine {cosines.mean():.4f} on average, and at least {cosines.min():.4f},")
    print(f"on {len(a)} paragraphs of Python's language reference")
