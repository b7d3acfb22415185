"""What batching and prefix reuse gain, through a supervised worker as the server uses one.

Usage: python benchmarks/serving.py [MODEL] [--device D] [--rounds N]
"""

import argparse
import random
import statistics
import time

from faultbook_llm import Sampling, load

STREAMS, PROMPT, NEW_TOKENS = 8, 8, 64
PREFIX, QUESTION = 1000, 8


def greedy(max_tokens):
    return Sampling(temperature=0, max_tokens=max_tokens, ignore_eos=True)


def tokens_per_second(model, prompts):
    """New tokens over the whole time, prefill included."""
    start = time.perf_counter()
    answers = model.generate_batch(prompts, greedy(NEW_TOKENS))
    return sum(len(answer.token_ids) for answer in answers) / (time.perf_counter() - start)


def first_token_ms(model, prompt):
    start = time.perf_counter()
    model.generate(prompt, greedy(1))
    return 1000 * (time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    dice = random.Random(0)
    with load(options.model, options.device, supervised=True, draft=None) as model:

        def fresh(length):
            return dice.choices(range(model.vocab_size // 2), k=length)

        model.generate_batch([fresh(PROMPT) for _ in range(STREAMS)], greedy(4))
        rounds = []
        # Each round takes every figure, so that a change in the machine's load hits all alike.
        for _ in range(options.rounds):
            prefix = fresh(PREFIX)
            rounds.append(
                (
                    tokens_per_second(model, [fresh(PROMPT)]),
                    tokens_per_second(model, [fresh(PROMPT) for _ in range(STREAMS)]),
                    first_token_ms(model, prefix + fresh(QUESTION)),
                    first_token_ms(model, prefix + fresh(QUESTION)),
                )
            )
        print(f"{options.model} on {model.device.description}, median of {options.rounds}")
    one, many, cold, warm = map(statistics.median, zip(*rounds, strict=True))
    print(f"tokens/s: {one:.1f} for 1 sequence, {many:.1f} for {STREAMS} ({many / one:.2f}x)")
    print(f"first token after a {PREFIX:,}-token prefix: ", end="")
    print(f"{cold:.0f} ms new, {warm:.0f} ms repeated ({cold / warm:.1f}x)")


if __name__ == "__main__":
    main()
