"""Decoding under a JSON schema, against free decoding of as many tokens, in alternating runs."""

import argparse
import statistics
import time

from faultbook_llm import Model, Sampling, load

TOKENS = 96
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


def tokens_per_second(model: Model, **form: object) -> float:
    stream = model.stream_chat(MESSAGES, Sampling(temperature=0, max_tokens=1 + TOKENS, **form))
    stream.take()
    start = time.perf_counter()
    count = len(stream.result().token_ids) - 1
    return count / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    with load(parser.parse_args().model) as model:
        _, *rounds = [
            (
                tokens_per_second(model, json_schema=SCHEMA),
                tokens_per_second(model, ignore_eos=True),
            )
            for _ in range(8)
        ]
    ratios = sorted(held / free for held, free in rounds)
    held, free = map(statistics.median, zip(*rounds, strict=True))
    print(f"{statistics.median(ratios):.3f}x ({ratios[0]:.3f} to {ratios[-1]:.3f})")
    print(f"{held:.1f} tokens/s under the schema, and {free:.1f} without")
    print(model.device.description)


if __name__ == "__main__":
    main()
