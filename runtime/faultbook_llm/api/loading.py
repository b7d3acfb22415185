"""From a path or a hub name to a Model."""

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from faultbook_errors import InvalidSetting

from ..checkpoint.fingerprint import check_unchanged, fingerprint
from ..checkpoint.location import locate
from ..device import Device
from ..engine.constraint import Constraints
from ..models.memory import Budget
from ..text.processor import Processor
from ..worker.startup import LoadOptions, ModelInfo, start
from .model import Model

_STEP_TIMEOUT = 300


def load(
    model: str | os.PathLike[str],
    device: str | Device = "auto",
    *,
    threads: int | None = None,
    max_context: int | None = None,
    kv_memory: int | None = None,
    max_sequences: int | None = None,
    progress: bool | None = None,
    supervised: bool = False,
    step_timeout: float | None = None,
    draft: str | os.PathLike[str] | None = "auto",
) -> Model:
    """Load a checkpoint folder, a GGUF file, or a model from the Hugging Face hub.

    `max_context` (tokens) and `kv_memory` (bytes) default to what fits. `max_sequences` run at
    once, by default 128 on a GPU and 32 on the CPU. A device that is passed open stays open when
    the model is closed. Progress is shown on a terminal by default.

    With `supervised`, the device belongs to a worker process. If it is poisoned, dies, or spends
    more than `step_timeout` seconds (default 300) on one step, another takes its place, and
    requests go on from the token that they had reached.

    `draft` guesses tokens for the model to check several at a time, which changes none of them:
    "ngram" looks for them in the context, and a smaller model of the same vocabulary writes them.
    None turns that off, and "auto" is "ngram" on the CPU and None on a GPU.
    """
    _check_step_timeout(step_timeout, supervised)
    budget = Budget(max_context, kv_memory, max_sequences)
    shown = _on_terminal() if progress is None else progress
    options = LoadOptions(model, device, threads, budget, shown, draft)
    if supervised:
        return _supervised(options, step_timeout)[0]
    with ExitStack() as resources:
        return Model(*start(options, resources), resources.pop_all())


@contextmanager
def load_together(
    models: Sequence[str],
    device: str,
    threads: int | None,
    budget: Budget,
    step_timeout: float | None,
    draft: str | None,
) -> Iterator[list[Model]]:
    """Supervised models that share one device's memory and threads.

    The first worker plans them all, so a set that does not fit is refused before any is loaded.
    A draft that is named is the first model's, and None turns drafts off for all.
    """
    _check_step_timeout(step_timeout, supervised=True)
    first, *others = models
    with ExitStack() as stack:
        turns = stack.enter_context(tempfile.TemporaryDirectory()) if others else None
        options = LoadOptions(first, device, threads, budget, _on_terminal(), turns=turns)
        model, info = _supervised(replace(options, draft=draft, beside=tuple(others)), step_timeout)
        options = replace(options, draft=draft and "auto")
        loaded = [stack.enter_context(model)]
        for name, share in zip(others, info.beside, strict=True):
            own_options = replace(options, model=name, device=model.device.name, budget=share)
            loaded.append(stack.enter_context(_supervised(own_options, step_timeout)[0]))
        yield loaded


def _supervised(options: LoadOptions, step_timeout: float | None) -> tuple[Model, ModelInfo]:
    """A model whose engine is in a worker. Its text is handled here, in the caller's process."""
    from ..worker.supervisor import Supervisor

    if not isinstance(options.device, str):
        raise InvalidSetting.OpenDevice(repr(options.device))
    with ExitStack() as resources:
        supervisor = Supervisor(options, step_timeout or _STEP_TIMEOUT)
        resources.callback(supervisor.close)
        remote, _, info = supervisor.ready
        container = locate(info.path).container
        processor = Processor(container, info.vision, info.footprint.state.context)
        check_unchanged(info.files, fingerprint(container))
        size = supervisor.limits.vocab
        # These only check grammars. The worker has its own, to run them.
        constraints = Constraints(processor.vocabulary, size, processor.stop_ids, keep=0)
        resources.callback(constraints.close)
        return Model(remote, supervisor, processor, constraints, info, resources.pop_all()), info


def _on_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def _check_step_timeout(seconds: object, supervised: bool) -> None:
    if seconds is None:
        return
    if not supervised:
        raise InvalidSetting.NeedsSupervision("step_timeout", repr(seconds))
    if isinstance(seconds, bool) or not (isinstance(seconds, int | float) and seconds >= 1):
        raise InvalidSetting.StepTimeout(repr(seconds))
