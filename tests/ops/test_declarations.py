"""A kernel's arguments are declared once, and checked by mypy and before each launch."""

import numpy as np
import pytest

import faultbook_errors as errors
from faultbook_llm import open_device
from faultbook_llm.kernels.arguments import RmsNorm
from faultbook_llm.ops.library import Library
from support.devices import ROOT, python

RIGHT = {
    "x": "floats",
    "weight": "floats",
    "out": "floats",
    "next": "None",
    "cols": "4",
    "accumulate": "0",
    "epsilon": "0.5",
}
WRONG = [{"cols": "4.0"}, {"x": "4"}, {"x": "None"}, {"epsilon": "floats"}, {"next": "floats"}]
MISNAMED = {"width": "4"}


def call(changes):
    return f"RmsNorm({', '.join(f'{name}={value}' for name, value in (RIGHT | changes).items())})"


@pytest.mark.slow
def test_mypy_finds_each_wrong_or_misnamed_argument(tmp_path):
    head = [
        "from faultbook_llm import Buffer",
        "from faultbook_llm.kernels.arguments import RmsNorm",
        "floats: Buffer",
        call({}),
    ]
    (tmp_path / "calls.py").write_text("\n".join([*head, *map(call, [*WRONG, MISNAMED])]))
    options = "--config-file", ROOT / "pyproject.toml", "--cache-dir", ROOT / ".mypy_cache"
    report = python("-m", "mypy", *options, tmp_path / "calls.py").stdout
    found = [line.split("calls.py:")[1] for line in report.splitlines() if ": error:" in line]
    assert [int(line.partition(":")[0]) for line in found] == list(range(5, 6 + len(WRONG)))
    assert [line.rpartition(" ")[2] for line in found] == ["[arg-type]"] * len(WRONG) + [
        "[call-arg]"
    ]


def test_they_are_refused_before_any_launch(simulator, closing):
    gpu = simulator()
    device = closing(open_device("cuda"))
    library = Library(device)
    names = {"RmsNorm": RmsNorm, "floats": device.buffer(4).zero(), "ints": device.buffer(4, "i4")}
    for changes in [*WRONG, {"weight": "ints"}]:
        with pytest.raises(errors.TypeMismatch) as caught:
            library.launch(eval(call(changes), names), 1)
        assert caught.value.__notes__ == [f"the argument is RmsNorm.{next(iter(changes))}"]
    with pytest.raises(TypeError, match="width"):
        library.launch(eval(call(MISNAMED), names), 1)
    assert "cuLaunchKernel" not in gpu.calls


def test_an_int_given_for_a_float_keeps_its_value(library):
    x, out = library.device.upload(np.ones(4, np.float32)), library.device.buffer(4)
    library.launch(RmsNorm(x=x, weight=x, out=out, next=None, cols=4, accumulate=0, epsilon=3), 1)
    assert out.read().tolist() == [0.5] * 4


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"cols": "2**31"}, errors.IntegerConversion),
        ({"cols": "np.int64(-2**31 - 1)"}, errors.IntegerConversion),
        ({"epsilon": "-1e39"}, errors.FloatConversion),
    ],
)
def test_a_number_that_its_field_cannot_hold_is_refused(cpu, changes, error):
    names = {"RmsNorm": RmsNorm, "np": np, "floats": cpu.buffer(4).zero()}
    with pytest.raises(error):
        Library(cpu).launch(eval(call(changes), names), 1)
