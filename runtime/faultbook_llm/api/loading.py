"""From a path or a hub name to a Model."""

import os
import sys
from contextlib import ExitStack

from faultbook_errors import InvalidSetting

from ..checkpoint.fingerprint import check_unchanged, fingerprint
from ..checkpoint.location import locate
from ..device import Device
from ..engine.constraint import Constraints
from ..models.memory import Budget
from ..text.processor import Processor
from ..worker.startup import LoadOptions, start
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
    draft: str | os.PathLike[str] | None = None,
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
    """
    if progress is None:
        progress = sys.stderr is not None and sys.stderr.isatty()
    _check_step_timeout(step_timeout, supervised)
    budget = Budget(max_context, kv_memory, max_sequences)
    options = LoadOptions(model, device, threads, budget, progress, draft)
    with ExitStack() as resources:
        if not supervised:
            return Model(*start(options, resources), resources.pop_all())
        from ..worker.supervisor import Supervisor

        if not isinstance(device, str):
            raise InvalidSetting.OpenDevice(repr(device))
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
        return Model(remote, supervisor, processor, constraints, info, resources.pop_all())


def _check_step_timeout(seconds: object, supervised: bool) -> None:
    if seconds is None:
        return
    if not supervised:
        raise InvalidSetting.NeedsSupervision("step_timeout", repr(seconds))
    if isinstance(seconds, bool) or not (isinstance(seconds, int | float) and seconds >= 1):
        raise InvalidSetting.StepTimeout(repr(seconds))
