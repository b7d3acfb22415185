"""PyTorch's side of the GPU benchmark. Each function gives seconds for one run of its work."""

import statistics
import time
from collections.abc import Callable

import torch
from torch.nn import functional

# A rehearsal on the simulator has only PyTorch's CPU build to talk to.
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def _wait() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()


def _timed(work: Callable[[], object], repeats: int, graphed: bool = True) -> float:
    with torch.no_grad():
        work()
        if graphed and DEVICE == "cuda":
            # Libraries set up their work space on first use, which a capture does not allow.
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                work()
            _wait()
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                work()
            work = graph.replay
        times = []
        for _ in range(repeats):
            _wait()
            start = time.perf_counter()
            work()
            _wait()
            times.append(time.perf_counter() - start)
    return statistics.median(times)


def _random(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(shape, dtype=dtype, device=DEVICE)


def linear(rows: int, cols: int, tokens: int, copies: int, repeats: int) -> float:
    x, weights = _random(tokens, cols), [_random(rows, cols) for _ in range(copies)]
    return _timed(lambda: [functional.linear(x, w) for w in weights], repeats) / copies


def attention(
    heads: int, keys: int, size: int, tokens: int, length: int, copies: int, repeats: int
) -> float:
    q = _random(1, heads, tokens, size, dtype=torch.float16)
    caches = [_random(2, 1, keys, length, size, dtype=torch.float16) for _ in range(copies)]
    options = {"is_causal": tokens > 1, "enable_gqa": True}
    attend = functional.scaled_dot_product_attention
    return _timed(lambda: [attend(q, k, v, **options) for k, v in caches], repeats) / copies


def model(config: dict, prefill: int, decode: int, repeats: int) -> tuple[float, float]:
    """A prefill, and one decode step under a CUDA graph, with a static cache."""
    import transformers

    settings = transformers.AutoConfig.for_model(**config)
    with torch.device(DEVICE):
        llama = transformers.AutoModelForCausalLM.from_config(settings, dtype=torch.bfloat16).eval()
    prompt = torch.randint(settings.vocab_size, (1, prefill), device=DEVICE)
    first = _timed(lambda: llama(prompt, logits_to_keep=1).logits.argmax().item(), repeats, False)

    # Every run appends to the cache, so it has room for them all, and for the warm-up.
    room = decode + 8
    cache = transformers.StaticCache(config=settings, max_cache_len=room)
    token, position = prompt[:, :1].clone(), torch.zeros((1, 1), dtype=torch.long, device=DEVICE)
    # A ready mask spares the model from building one, which would read from the GPU.
    mask = torch.ones((1, 1, 1, room), dtype=torch.bool, device=DEVICE)

    def step() -> None:
        out = llama(token, attention_mask=mask, position_ids=position, past_key_values=cache)
        token.copy_(out.logits.argmax(-1))

    return first, _timed(step, decode)


def free_memory() -> None:
    if DEVICE == "cuda":
        torch.cuda.empty_cache()
