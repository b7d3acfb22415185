"""The arguments that several commands share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

import faultbook_llm

from . import terminal
from .sizes import parse_size

if TYPE_CHECKING:
    from .. import Model


def _note_json(wanted: bool) -> bool:
    terminal.wants_json = wanted
    return wanted


ModelName = Annotated[
    str,
    typer.Argument(metavar="MODEL", help="A folder, a GGUF file or a Hugging Face name."),
]
DeviceSpec = Annotated[str, typer.Option(metavar="DEVICE", help="auto, cpu, cuda or cuda:N.")]
Threads = Annotated[
    int | None, typer.Option(metavar="N", help="CPU threads. Default: the usable cores.")
]
MaxContext = Annotated[
    int | None, typer.Option(metavar="N", help="The most tokens in a sequence. Default: what fits.")
]
KvMemory = Annotated[
    str | None,
    typer.Option(metavar="SIZE", help="Memory for the K/V cache, as in 2GB. Default: what fits."),
]
MaxSequences = Annotated[
    int | None,
    typer.Option(metavar="N", help="The most sequences at once. Default: 128 on a GPU, else 32."),
]
Draft = Annotated[
    str | None,
    typer.Option(
        metavar="auto|none|ngram|MODEL",
        help="Guess tokens ahead, for the same answer sooner. auto is ngram on the CPU alone.",
        callback=lambda name: None if name == "none" else name,
    ),
]
TopP = Annotated[
    float, typer.Option(metavar="X", help="Keep the likeliest tokens up to this probability.")
]
System = Annotated[str | None, typer.Option(metavar="TEXT", help="A system prompt.")]
Seed = Annotated[int | None, typer.Option(metavar="N", help="Makes sampling repeatable.")]
Json = Annotated[
    bool,
    typer.Option("--json", help="Print the result, or the error, as JSON.", callback=_note_json),
]


@contextmanager
def loaded(
    name: str,
    device: str,
    threads: int | None,
    max_context: int | None = None,
    kv_memory: str | None = None,
    max_sequences: int | None = None,
    draft: str | None = None,
) -> Iterator[Model]:
    size = parse_size(kv_memory)
    with faultbook_llm.load(
        name,
        device,
        threads=threads,
        max_context=max_context,
        kv_memory=size,
        max_sequences=max_sequences,
        draft=draft,
    ) as model:
        say_choice(device, model)
        yield model


def say_choice(device: str, model: Model) -> None:
    if device.lower() == "auto":
        chosen = model.device
        terminal.say(f"using {chosen.name} ({chosen.description}), because {chosen.reason}")
