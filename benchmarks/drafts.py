"""Decoding with a draft against without, in alternating steps. Run it on an idle machine."""

import argparse
import time

from faultbook_llm import Model, Sampling, load

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PASTED = """def summarize(orders):
    totals = {}
    for order in orders:
        if order.status == "cancelled":
            continue
        totals[order.customer] = totals.get(order.customer, 0) + order.price * order.quantity
    ranked = sorted(totals.items(), key=lambda item: item[1], reverse=True)
    return [f"{customer}: {total:.2f}" for customer, total in ranked]"""
LETTER = (
    "Dear neighbours, the water in our building will be turned off on Tuesday from nine until "
    "noon, while the old pipes in the cellar are replaced. Please fill some bottles beforehand, "
    "and keep the cellar stairs clear of bicycles. If the work takes longer than planned, we will "
    "put a notice on the front door. Thank you for your patience."
)
PROMPTS = {
    "code": [
        "Write a Python function that merges two sorted lists, with a docstring.",
        "Write a JavaScript class for a stack, with push, pop and peek.",
    ],
    "chat": [
        "Why is the sky blue? Explain it to a ten-year-old.",
        "Give me some advice for my first week in a new job.",
    ],
    "editing": [
        f"Rename `totals` to `sums` in this code, and give only the code:\n\n{PASTED}",
        f"Repeat this notice exactly, but change Tuesday to Friday:\n\n{LETTER}",
    ],
}
ROWS = [
    (SMALL, "code"),
    (SMALL, "chat"),
    ("ngram", "editing"),
    ("ngram", "code"),
    ("ngram", "chat"),
]


def compare(plain: Model, drafted: Model, prompt: str, tokens: int) -> tuple[int, float, float]:
    """The tokens after the first, and each one's seconds. They take turns, a step at a time."""
    request = [{"role": "user", "content": prompt}], Sampling(temperature=0, max_tokens=tokens)
    streams = drafted.stream_chat(*request), plain.stream_chat(*request)
    leader, follower = sequences = [stream._sequence for stream in streams]
    seconds = [0.0, 0.0]
    while not follower.done:
        turn = int(len(follower.tokens) < len(leader.tokens) or leader.done)
        decoding, start = bool(sequences[turn].output), time.perf_counter()
        (drafted, plain)[turn]._engine.step()
        seconds[turn] += decoding * (time.perf_counter() - start)
    if leader.tokens != follower.tokens:
        raise SystemExit(f"the draft changed the answer to {prompt!r}")
    return len(leader.output) - 1, *seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--tokens", type=int, default=96)
    args = parser.parse_args()
    print("| Draft | Prompts | Tokens/s | Against none | Each prompt | Accepted |")
    print("|---|---|---:|---:|---:|---:|")
    with load(args.model, "cpu", threads=args.threads, draft=None) as plain:
        for draft, kind in ROWS:
            with load(args.model, "cpu", threads=args.threads, draft=draft) as model:
                runs = [compare(plain, model, prompt, args.tokens) for prompt in PROMPTS[kind]]
                counts = model._engine.occupancy()
            tokens, ours, without = map(sum, zip(*runs, strict=True))
            each = ", ".join(f"{theirs / own:.2f}x" for _, own, theirs in runs)
            name, right = (
                "135M" if draft == SMALL else draft,
                f"{counts.accepted} of {counts.drafted}",
            )
            cells = name, kind, f"{tokens / ours:.1f}", f"{without / ours:.2f}x", each, right
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
