"""A public method refuses a value of the wrong type, with an error of the catalog."""

from collections.abc import Hashable
from contextlib import suppress

import numpy as np
import pytest

from faultbook_errors import FaultbookError, InvalidPrompt, InvalidSetting
from faultbook_llm import Registry, Sampling, load
from support.checkpoints import LLAMA, Checkpoint, greedy

JUNK = None, 0, 1.5, True, b"a", "", ["a"], [None], [[]], {"a": []}, {1}, object(), np.ones((2, 2))
HELLO = [{"role": "user", "content": "hi"}]
ONE = greedy(1)
CALLS = {
    "encode": lambda model, x: model.encode(x),
    "encode_chat": lambda model, x: model.encode_chat(x),
    "content": lambda model, x: model.encode_chat([HELLO[0] | {"content": x}]),
    "part": lambda model, x: model.encode_chat([HELLO[0] | {"content": [{"type": x}]}]),
    "decode": lambda model, x: model.decode(x),
    "prompt": lambda model, x: model.generate(x, ONE),
    "sampling": lambda model, x: model.stream("a", x).close(),
    "images": lambda model, x: model.generate("a", ONE, images=x),
    "batch": lambda model, x: model.generate_batch(x, ONE),
    "policies": lambda model, x: model.generate_batch([[1]], x),
    "logits": lambda model, x: model.logits(x),
    "session": lambda model, x: model.session(x),
    "send": lambda model, x: model.session().send(x, ONE),
    "name": lambda model, x: Registry().add_model(x, model),
    "model": lambda model, x: Registry().add_model("a", x),
    **{
        f"Registry.{method}": lambda model, x, method=method: getattr(Registry(), method)(x)
        for method in ("model", "remove_model", "open_session", "session", "close_session")
    },
    **{
        f"Sampling.{field}": lambda model, x, field=field: Sampling(**{field: x})
        for field in Sampling.__dataclass_fields__
    },
    "load": lambda model, x: load(x, "cpu"),
    **{
        f"load.{option}": lambda model, x, option=option: load(
            LLAMA, **{"device": "cpu", option: x}
        ).close()
        for option in (
            "device",
            "threads",
            "max_context",
            "kv_memory",
            "max_sequences",
            "step_timeout",
        )
    },
}

# The values of JUNK that are right for a call. A registry's names are any that can be hashed.
RIGHT = {
    **dict.fromkeys(["encode", "content", "decode", "send"], ("",)),
    **dict.fromkeys(["sampling", "Sampling.max_tokens"], (None,)),
    **{f"load.{x}": (None,) for x in ("threads", "max_context", "kv_memory", "max_sequences")},
    **{f"Sampling.{x}": (None, 0) for x in ("top_k", "seed", "logprobs")},
    **{f"Sampling.{x}": (0, 1.5) for x in ("temperature", "presence_penalty", "frequency_penalty")},
    **{f"Sampling.{x}": (None, "") for x in ("regex", "grammar")},
    "batch": (["a"],),
    "policies": (None, [None]),
    "name": tuple(value for value in JUNK if isinstance(value, Hashable)),
    "load.step_timeout": (None,),
    "Sampling.min_p": (0,),
    "Sampling.stop": (None, ["a"]),
    "Sampling.ignore_eos": (0, True),
    "Sampling.repetition_penalty": (1.5,),
    "Sampling.json_schema": (None, {"a": []}),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = Checkpoint.copy("llama", tmp_path_factory.mktemp("types") / "llama").with_tokenizer()
    with load(folder, "cpu", threads=1) as model:
        yield model


@pytest.mark.parametrize("call", CALLS)
def test_only_what_is_right_is_taken(model, call):
    taken = []
    for value in JUNK:
        with suppress(FaultbookError):
            CALLS[call](model, value)
            taken.append(value)
    assert repr(taken) == repr(list(RIGHT.get(call, ())))


def test_the_errors_say_what_is_wanted(model):
    with pytest.raises(InvalidPrompt, match="a conversation is a list"):
        model.session(None)
    with pytest.raises(InvalidSetting, match="text"):
        Registry().add_model(["a"], model)
