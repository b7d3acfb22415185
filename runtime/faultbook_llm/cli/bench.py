"""`faultbook-llm bench`."""

from __future__ import annotations

import json
import random
import statistics
import time
from typing import TYPE_CHECKING, Annotated

import typer

import faultbook_llm

from . import options

if TYPE_CHECKING:
    from .. import Model


def bench(
    model: options.ModelName,
    device: options.DeviceSpec = "auto",
    threads: options.Threads = None,
    prefill: Annotated[int, typer.Option(metavar="N", min=1, help="Prompt tokens to time.")] = 256,
    decode: Annotated[int, typer.Option(metavar="N", min=1, help="New tokens to time.")] = 64,
    depth: Annotated[
        int, typer.Option(metavar="N", min=1, help="Tokens in the cache as decoding starts.")
    ] = 1,
    repeats: Annotated[
        int, typer.Option(metavar="N", min=1, help="Runs to take the median of.")
    ] = 3,
    as_json: options.Json = False,
    draft: options.Draft = None,
) -> None:
    """Time prefill and decode.

    Both take the real generate path, sampling included.
    """
    with options.loaded(model, device, threads, draft=draft) as llm:
        # Every prompt is new, so that none is served from the prefix cache.
        tokens = random.Random(0)

        def prompt(length: int) -> list[int]:
            # Image tokens and their like come last in a vocabulary.
            return tokens.choices(range((llm.vocab_size + 1) // 2), k=length)

        time_decode(llm, prompt(prefill), 2)
        prefills = [time_prefill(llm, prompt(prefill)) for _ in range(repeats)]
        context = prompt(depth)
        decodes = [time_decode(llm, context, decode) for _ in range(repeats)]
        rate = decode / statistics.median(decodes)
        result = {
            "device": f"{llm.device.name} ({llm.device.description})",
            "prefill_tokens_per_s": prefill / statistics.median(prefills),
            "decode_tokens_per_s": rate,
            "decode_gb_per_s": rate * llm._bytes_per_token / 1e9,
        }
    if as_json:
        print(json.dumps(result))
        return
    print(result["device"])
    print(f"prefill {prefill:>5}: {result['prefill_tokens_per_s']:9.1f} tokens/s")
    # With a draft, the weights are not read once for each token.
    read = "" if draft else f", {result['decode_gb_per_s']:.1f} GB/s"
    print(f"decode  {decode:>5}: {rate:9.1f} tokens/s{read}")


def time_prefill(model: Model, prompt: list[int]) -> float:
    start = time.perf_counter()
    model.generate(prompt, faultbook_llm.Sampling(temperature=0, max_tokens=1))
    return time.perf_counter() - start


def time_decode(model: Model, prompt: list[int], count: int) -> float:
    """From the first token, which belongs to the prefill, to the last."""
    sampling = faultbook_llm.Sampling(temperature=0, max_tokens=count + 1, ignore_eos=True)
    with model.stream(prompt, sampling) as stream:
        stream.take()
        start = time.perf_counter()
        stream.result()
        return time.perf_counter() - start
