"""Times PyTorch on the work of gpu.py: cuBLAS, SDPA, and a transformers model in a CUDA graph."""

import json
import sys
from collections.abc import Callable, Iterator

import gpu_work
import torch
from gpu_work import Product, Work
from torch.nn import functional
from torch.nn.attention.bias import causal_lower_right

# A rehearsal on the simulator has only PyTorch's CPU build to talk to.
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
Rows = Iterator[tuple[str, float]]


def wait() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()


def graphed(work: Work, launch: Callable[[int], object], copies: int) -> float:
    count = work.launches(copies)

    def run() -> None:
        for i in range(count):
            launch(i % copies)

    if DEVICE != "cuda":
        return work.timed(run, wait) / count
    # Libraries set up their work space on first use, which a capture does not allow.
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        launch(0)
    wait()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        run()
    return work.timed(graph.replay, wait) / count


def normal(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(shape, dtype=dtype, device=DEVICE)


def linear(work: Work, product: Product, tokens: int) -> float:
    _, rows, cols = product
    x, weights = normal(tokens, cols), normal(work.copies(2 * rows * cols), rows, cols)
    return graphed(work, lambda i: functional.linear(x, weights[i]), len(weights))


def attention(work: Work, batch: int, tokens: int, length: int) -> float:
    heads, copies = work.heads, work.copies(work.cache_bytes(batch * length))
    q = normal(batch, heads.queries, tokens, heads.size, dtype=torch.float16)
    k, v = normal(2, copies, batch, heads.keys, length, heads.size, dtype=torch.float16)
    attend = functional.scaled_dot_product_attention
    # The tokens are the last of their sequence, where `is_causal` would take them for the first.
    mask = causal_lower_right(tokens, length) if tokens > 1 else None
    return graphed(work, lambda i: attend(q, k[i], v[i], mask, enable_gqa=True), copies)


def kernels(work: Work) -> Rows:
    for product in work.products:
        for tokens in work.token_counts(product):
            yield product.name("bf16", tokens), linear(work, product, tokens)
    for name, case in work.attentions.items():
        yield name, attention(work, *case)


def model(work: Work) -> Rows:
    import transformers

    settings = transformers.AutoConfig.for_model(**work.config)
    with torch.device(DEVICE):
        llama = transformers.AutoModelForCausalLM.from_config(settings, dtype=torch.bfloat16).eval()

    def prompts(batch: int, length: int) -> torch.Tensor:
        return torch.randint(settings.vocab_size, (batch, length), device=DEVICE)

    def decode_step(batch: int) -> float:
        # Every run appends to the cache, so it has room for them all.
        room = work.depth + 1 + (1 + work.repeats) * work.launches(1)
        cache = transformers.StaticCache(config=settings, max_cache_len=room)
        llama(prompts(batch, work.depth), past_key_values=cache, logits_to_keep=1)
        token, position = prompts(batch, 1), torch.full((batch, 1), work.depth, device=DEVICE)
        # A ready mask spares the model from building one, which would read from the GPU.
        mask = torch.ones((batch, 1, 1, room), dtype=torch.bool, device=DEVICE)

        def step(_: int) -> None:
            out = llama(token, attention_mask=mask, position_ids=position, past_key_values=cache)
            token.copy_(out.logits.argmax(-1))

        return graphed(work, step, 1)

    prompt = prompts(1, work.prefill)
    seconds = work.timed(lambda: llama(prompt, logits_to_keep=1).logits.argmax().item(), wait)
    yield work.prefill_name("bf16"), seconds
    for batch in work.batches:
        yield work.decode_name("bf16", batch), decode_step(batch)


def main() -> None:
    work, options = gpu_work.parse(__doc__)
    if DEVICE != "cuda" and not options.rehearse:
        sys.exit("this PyTorch has no CUDA, and on the CPU it is no peer for a GPU")
    known = options.times and options.times.exists()
    ours = json.loads(options.times.read_text()) if known else {}
    print("| Work | PyTorch, µs | Our speed |\n|---|---:|---:|")
    with torch.no_grad():
        for rows in (kernels, model):
            for name, seconds in rows(work):
                ratio = f"{seconds / ours[name]:.2f}x" if name in ours else ""
                print(f"| {name} | {seconds * 1e6:,.1f} | {ratio} |")


if __name__ == "__main__":
    main()
