"""Other libraries that launch kernels through the driver API."""

import pytest

from support.devices import ROOT, python


@pytest.mark.slow
@pytest.mark.parametrize(
    ("package", "example", "line"),
    [
        ("cuda.core", "with_cuda_core.py", "scale.cu:4"),
        ("numba_cuda", "with_numba.py", "numba.py:9"),
    ],
)
def test_it_runs_and_its_overrun_is_blamed_on_its_line(package, example, line):
    pytest.importorskip(package)
    done = python(ROOT / "examples/simulator" / example, simulate=[])
    assert done.stdout == "200.0\n", done.stderr
    assert "faultbook-sim: out-of-bounds: a read of 4 bytes" in done.stderr
    assert f"{line}\n" in done.stderr
    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in done.stderr
