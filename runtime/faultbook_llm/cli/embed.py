"""`faultbook-llm embed`."""

import io
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, BinaryIO

import typer

from faultbook_errors import InvalidSetting, OutputExists, converting

from .._progress import progress_bar
from . import options

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Vectors = Iterable[NDArray[np.float32]]


def embed(
    model: options.ModelName,
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE]", help="UTF-8, with a text on each line. Default: the pipe."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "--out",
            "-o",
            metavar="FILE",
            help="A new .npy or .jsonl file. Default: print.",
        ),
    ] = None,
    prompt: Annotated[
        str | None, typer.Option(metavar="NAME", help="One of the checkpoint's, such as query.")
    ] = None,
    truncate: Annotated[
        bool, typer.Option("--truncate", help="Cut a line that is too long, and do not refuse it.")
    ] = False,
    device: options.DeviceSpec = "auto",
    threads: options.Threads = None,
    max_context: options.MaxContext = None,
) -> None:
    """Write a vector for each line of text."""
    if output and output.suffix.lower() not in (".npy", ".jsonl"):
        raise InvalidSetting.Either("--output", str(output), ".npy", ".jsonl")
    with ExitStack() as stack, converting():
        if output and output.exists():
            raise OutputExists.File(str(output))
        named = file is not None and str(file) != "-"
        source = stack.enter_context(file.open("rb")) if file and named else sys.stdin.buffer
        out = stack.enter_context(_new_file(output)) if output else sys.stdout.buffer
        llm = stack.enter_context(options.loaded(model, device, threads, max_context))
        from ..api.model import frontend_of

        size = file.stat().st_size or None if file and named else None
        shown = sys.stderr.isatty() and not (out.isatty() or source.isatty())
        advance = stack.enter_context(progress_bar("Embedding", size, shown))
        frontend = frontend_of(llm)
        vectors = frontend.results(frontend.texts(_lines(source, advance), prompt, truncate))
        if output and output.suffix.lower() == ".npy":
            _write_array(out, vectors, frontend.width)
        else:
            for index, vector in enumerate(vectors):
                # Nine digits name a float32 exactly.
                numbers = ",".join(map("{:.9g}".format, vector.tolist()))
                out.write(f'{{"index":{index},"embedding":[{numbers}]}}\n'.encode())
            out.flush()


def _lines(source: BinaryIO, advance: Callable[[int], None]) -> Iterator[str]:
    """Bytes that are not UTF-8 get through, to be refused as part of their line."""
    for line in io.TextIOWrapper(source, "utf-8-sig", "surrogateescape"):
        advance(len(line.encode(errors="replace")))
        yield line.removesuffix("\n")


@contextmanager
def _new_file(path: Path) -> Iterator[BinaryIO]:
    """It gets its name only once it is whole."""
    # Otherwise the error for a missing folder would name the temporary one.
    path.parent.stat()
    with TemporaryDirectory(prefix=".faultbook-", dir=path.parent) as folder:
        with Path(folder, path.name).open("wb") as file:
            yield file
        Path(folder, path.name).rename(path)


def _write_array(out: BinaryIO, vectors: "Vectors", width: int) -> None:
    from numpy.lib.format import write_array_header_1_0

    # The header leaves room for the number of rows to grow, so it can be written again.
    header, rows = {"descr": "<f4", "fortran_order": False}, 0
    write_array_header_1_0(out, header | {"shape": (rows, width)})
    for vector in vectors:
        out.write(vector.tobytes())
        rows += 1
    out.seek(0)
    write_array_header_1_0(out, header | {"shape": (rows, width)})
