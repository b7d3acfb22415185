"""The arguments that several commands share."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

import faultbook_llm
from faultbook_errors import InvalidSetting

from . import terminal

if TYPE_CHECKING:
    from .. import Model


def _note_json(wanted: bool) -> bool:
    terminal.wants_json = wanted
    return wanted


ModelName = Annotated[
    str, typer.Argument(metavar="MODEL", help="A checkpoint folder or a Hugging Face name.")
]
DeviceSpec = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Threads = Annotated[int | None, typer.Option(help="CPU threads. Default: the usable cores.")]
MaxContext = Annotated[int | None, typer.Option(help="Longest sequence. Default: what fits.")]
KvMemory = Annotated[
    str | None, typer.Option(metavar="SIZE", help="K/V cache, as in 2GB. Default: what fits.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.", callback=_note_json)]

_SIZE = re.compile(r"([0-9]{1,18}(?:\.[0-9]+)?) ?([KMGT]?)(I?)B?")


def parse_size(text: str | None, option: str = "--kv-memory") -> int | None:
    if text is None:
        return None
    if not (size := _SIZE.fullmatch(text.strip().upper())):
        raise InvalidSetting(option, repr(text), "a size such as 512MB or 2GiB")
    return int(float(size[1]) * (1024 if size[3] else 1000) ** " KMGT".index(size[2] or " "))


def format_size(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 1000:
            return f"{size:.3g} {unit}" if size < 999.5 else f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:.3g} TB"


@contextmanager
def loaded(
    name: str,
    device: str,
    threads: int | None,
    max_context: int | None = None,
    kv_memory: str | None = None,
    supervised: bool = False,
) -> Iterator[Model]:
    size = parse_size(kv_memory)
    with faultbook_llm.load(
        name,
        device,
        threads=threads,
        max_context=max_context,
        kv_memory=size,
        supervised=supervised,
    ) as model:
        if device.lower() == "auto":
            chosen = model.device
            terminal.say(f"using {chosen.name} ({chosen.description}), because {chosen.reason}")
        yield model
