"""`faultbook-llm run`."""

import json
from pathlib import Path
from typing import Annotated

import typer

import faultbook_llm

from . import options, terminal


def run(
    model: options.ModelName,
    prompt: Annotated[str, typer.Argument(metavar="PROMPT")],
    device: options.DeviceSpec = "auto",
    max_tokens: Annotated[int, typer.Option(help="The most tokens to generate.")] = 256,
    temperature: Annotated[
        float | None,
        typer.Option(help="Default: 0, which is greedy; 1 with --top-k, --top-p or --seed."),
    ] = None,
    top_k: Annotated[int | None, typer.Option(help="Keep this many likeliest tokens.")] = None,
    top_p: Annotated[float, typer.Option(help="Keep the likeliest up to this mass.")] = 1.0,
    seed: Annotated[int | None, typer.Option(help="Makes sampling repeatable.")] = None,
    stop: Annotated[list[str] | None, typer.Option(help="End at this text. Repeatable.")] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Skip the chat template.")] = False,
    image: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A picture to ask about. Repeatable.")
    ] = None,
    threads: options.Threads = None,
    max_context: options.MaxContext = None,
    kv_memory: options.KvMemory = None,
    as_json: options.Json = False,
) -> None:
    """Answer one prompt."""
    if temperature is None:
        temperature = float(top_k is not None or top_p != 1 or seed is not None)
    sampling = faultbook_llm.Sampling(
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        seed=seed,
        max_tokens=max_tokens,
        stop=stop or (),
    )
    with options.loaded(model, device, threads, max_context, kv_memory) as llm:
        if raw:
            stream = llm.stream(prompt, sampling, images=image or [])
        else:
            pictures = [{"type": "image", "image": path} for path in image or []]
            content = [*pictures, {"type": "text", "text": prompt}]
            stream = llm.stream_chat([{"role": "user", "content": content}], sampling)
        with stream:
            if not as_json:
                try:
                    for piece in stream:
                        terminal.write_answer(piece)
                finally:
                    terminal.write_answer("\n")
            out = stream.result()
    if as_json:
        keys = "text", "token_ids", "finish_reason"
        print(json.dumps({key: getattr(out, key) for key in keys}))
    elif out.finish_reason == "length":
        terminal.say(f"stopped at {max_tokens} tokens; --max-tokens allows more")
