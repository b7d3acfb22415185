"""Compares a checkpoint's greedy tokens on the GPU with those on the CPU."""

import argparse
import sys

from faultbook_llm import Sampling, load

# A first difference is excused where the CPU's two best logits are this close.
NEAR_TIE = 0.3


def agrees_with_the_cpu(folder: str) -> bool:
    policy = Sampling(temperature=0, max_tokens=32, ignore_eos=True, logprobs=2)
    prompts = [list(range(3, 3 + length)) for length in (1, 9, 300)]
    answers = []
    for device in ("cpu", "cuda"):
        with load(folder, device) as model:
            answers.append([model.generate(prompt, policy) for prompt in prompts])
    agrees = True
    for cpu, gpu in zip(*answers, strict=True):
        pairs = enumerate(zip(cpu.token_ids, gpu.token_ids, strict=True))
        step, verdict = next((i for i, (a, b) in pairs if a != b), None), "the same tokens"
        if step is not None:
            best, second = cpu.logprobs[step].top.values()
            agrees &= best - second < NEAR_TIE
            verdict = f"parts from the CPU at token {step}, where the margin is {best - second:.3f}"
        print(f"{folder}, prompt of {cpu.prompt_tokens}: {verdict}")
    return agrees


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    sys.exit(not agrees_with_the_cpu(parser.parse_args().folder))
