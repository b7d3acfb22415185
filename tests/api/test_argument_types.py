"""Whatever a public function is given, it raises only the catalog's errors."""

import inspect
from contextlib import suppress

import numpy as np

import faultbook_errors as errors
from faultbook_llm import Module, Registry, Sampling, load, open_device
from support.checkpoints import LLAMA

JUNK = [object(), None, 3, 2.5, "some text", b"bytes", [object()], {"key": object()}]
SOURCE = '#include "kernel.h"\ntypedef struct { int n; } Args;\nKERNEL(idle, Args) {}\n'


def calls(cpu, model, closing):
    """Each public function, with arguments that it accepts."""
    array, hello = np.zeros(4, np.float32), [{"role": "user", "content": "Hi"}]
    buffer, module, short = cpu.upload(array), cpu.compile(SOURCE), Sampling(max_tokens=1)
    registry = closing(Registry())
    yield load, LLAMA, cpu
    yield open_device, "cpu"
    yield (Sampling,)
    yield cpu.buffer, 4
    yield cpu.upload, array
    yield cpu.borrow, array
    yield cpu.compile, SOURCE
    yield cpu.capture, lambda: None
    yield buffer.view, 0, 2
    yield buffer.write, array
    yield buffer.write_bytes, array.tobytes()
    yield buffer.copy_from, cpu.upload(array)
    yield (buffer.numpy,)
    yield module.kernel, "idle"
    yield module.usage, "idle"
    yield (
        (
            lambda value, grid=1, block=1, shared=0: module.kernel("idle").launch(
                value, grid=grid, block=block, shared=shared
            )
        ),
        1,
    )
    yield model.encode, "Hi"
    yield model.decode, [5]
    yield model.logits, [5]
    yield model.generate_batch, [[5]], short
    yield model.session, hello
    yield model.encode_chat, hello
    for function in model.generate, model.stream:
        yield function, [5], short
    for function in model.chat, model.stream_chat:
        yield function, hello, short
    yield (lambda content, sampling: model.session().send(content, sampling)), "Hi", short
    yield (lambda listener: model.stream([5], short).notify(listener)), lambda: None
    for function in registry.model, registry.open_session, registry.remove_model:
        yield function, "name"
    for function in registry.session, registry.close_session:
        yield function, "id"
    yield (lambda name, model: closing(Registry()).add_model(name, model)), "name", model


def close(result):
    if hasattr(result, "close"):
        result.close()


def test_a_wrongly_typed_argument_raises_a_catalog_error(cpu, checkpoint, closing):
    model, escaped = closing(load(checkpoint().with_tokenizer(), cpu, max_context=64)), []
    for function, *good in calls(cpu, model, closing):
        signature = inspect.signature(function)
        given = signature.bind(*good).arguments
        if not isinstance(getattr(function, "__self__", None), Registry | Module):
            close(function(**given))
        for name, parameter in signature.parameters.items():
            if name.startswith("_") or parameter.kind is parameter.VAR_KEYWORD:
                continue
            for junk in JUNK:
                try:
                    with suppress(errors.FaultbookError):
                        close(function(**given | {name: junk}))
                except Exception as error:
                    escaped.append(f"{function.__qualname__}({name}={junk!r}): {error!r}")
    assert escaped == []
