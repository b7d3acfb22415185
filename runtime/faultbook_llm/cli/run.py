"""`faultbook-llm run`."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import faultbook_llm
from faultbook_errors import ContextOverflow, InvalidSetting

from . import options, streams, terminal

USUAL_TOKENS = 256


def _read_schema(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InvalidSetting.SchemaFile(
            str(path), getattr(error, "strerror", None) or str(error)
        ) from error


def run(
    model: options.ModelName,
    prompt: Annotated[
        str | None,
        typer.Argument(
            metavar="[PROMPT]",
            help="A question, or with --raw a text to continue. Piped text goes before it.",
        ),
    ] = None,
    device: options.DeviceSpec = "auto",
    max_tokens: Annotated[
        int | None,
        typer.Option(
            metavar="N", help=f"The most tokens to generate. Default: {USUAL_TOKENS}, or what fits."
        ),
    ] = None,
    temperature: Annotated[
        float | None,
        typer.Option(
            metavar="X", help="Default: 0, which is greedy; 1 with --top-k, --top-p or --seed."
        ),
    ] = None,
    top_k: Annotated[
        int | None, typer.Option(metavar="N", help="Keep this many likeliest tokens.")
    ] = None,
    top_p: options.TopP = 1.0,
    seed: options.Seed = None,
    stop: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="End at this text. Repeatable.")
    ] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Skip the chat template.")] = False,
    image: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A picture to ask about. Repeatable.")
    ] = None,
    threads: options.Threads = None,
    max_context: options.MaxContext = None,
    kv_memory: options.KvMemory = None,
    max_sequences: options.MaxSequences = None,
    as_json: options.Json = False,
    system: options.System = None,
    json_schema: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Hold the answer to this JSON schema.")
    ] = None,
    draft: options.Draft = "auto",
) -> None:
    """Answer one prompt."""
    if raw and system is not None:
        raise InvalidSetting.SystemWithRaw()
    piped = streams.read_piped(wanted=prompt is None)
    if prompt is None and not piped:
        raise InvalidSetting.NoPrompt()
    prompt = "\n\n".join(filter(None, (piped, prompt)))
    if temperature is None:
        temperature = float(top_k is not None or top_p != 1 or seed is not None)
    sampling = faultbook_llm.Sampling(
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        seed=seed,
        max_tokens=USUAL_TOKENS if max_tokens is None else max_tokens,
        stop=stop or (),
        json_schema=_read_schema(json_schema) if json_schema else None,
    )
    with options.loaded(
        model, device, threads, max_context, kv_memory, max_sequences, draft=draft
    ) as llm:
        if raw:
            start = partial(llm.stream, prompt, images=image or [])
        else:
            pictures = [{"type": "image", "image": path} for path in image or []]
            opening = [{"role": "system", "content": system}] if system else []
            content = [*pictures, {"type": "text", "text": prompt}]
            start = partial(llm.stream_chat, [*opening, {"role": "user", "content": content}])
        try:
            stream = start(sampling)
        except ContextOverflow:
            if max_tokens is not None:
                raise
            stream = start(sampling := replace(sampling, max_tokens=None))
        with stream:
            if not as_json:
                # With no tokenizer there is no text, and the answer would seem to be empty.
                llm.decode([])
                try:
                    terminal.show_stream(stream)
                finally:
                    terminal.write_answer("\n")
            out = stream.result()
    if as_json:
        keys = ["text", "token_ids", "finish_reason"]
        if out.reasoning:
            keys.append("reasoning")
        print(json.dumps({key: getattr(out, key) for key in keys}))
    elif out.finish_reason == "length":
        why = "--max-tokens allows more" if sampling.max_tokens else "the context is full"
        terminal.say(f"stopped at {len(out.token_ids)} tokens; {why}")
