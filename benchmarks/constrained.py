"""Decoding under a JSON schema, against free decoding. Two models take turns, a token each."""

import argparse
import statistics
import time
from dataclasses import replace

from faultbook_llm import Model, Sampling, load

TOKENS, ROUNDS = 128, 5
PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "age": {"type": "integer"},
        "story": {"type": "string"},
    },
    "required": ["name", "age", "story"],
}
SCHEMA = {"type": "array", "items": PERSON, "minItems": 20}
MESSAGES = [{"role": "user", "content": "Invent twenty people, as JSON."}]


def ratio(models: list[Model]) -> float:
    """The first model's speed under the schema, as a share of the second's without."""
    free = Sampling(temperature=0, max_tokens=1 + TOKENS, ignore_eos=True)
    policies, seconds = (replace(free, json_schema=SCHEMA), free), [0.0, 0.0]
    streams = [m.stream_chat(MESSAGES, p) for m, p in zip(models, policies, strict=True)]
    for token in range(1 + TOKENS):
        for side, stream in enumerate(streams):
            start = time.perf_counter()
            stream.take()
            # The first token is the prompt's.
            seconds[side] += (time.perf_counter() - start) * bool(token)
    return seconds[1] / seconds[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    name = parser.parse_args().model
    with load(name, draft=None) as one, load(name, one.device, draft=None) as other:
        ratios = sorted(ratio([one, other][:: (-1) ** turn]) for turn in range(ROUNDS))
    print(f"{statistics.median(ratios):.3f}x ({ratios[0]:.3f} to {ratios[-1]:.3f})")
    print(one.device.description)


if __name__ == "__main__":
    main()
