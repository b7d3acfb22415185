import signal

import pytest

from support.checkpoints import LLAMA
from support.devices import python

# The signal comes as the first tensor is written.
SIGNALLED = """
import os, sys
from faultbook_llm.checkpoint.writer import TensorWriter
from faultbook_llm.cli import main

number = int(sys.argv.pop())
TensorWriter.append = lambda *_: os.kill(os.getpid(), number)
main()
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_during_quantize_leaves_nothing(tmp_path, number):
    done = python("-c", SIGNALLED, "quantize", LLAMA, tmp_path / "new/out", int(number))
    assert (done.returncode, list(tmp_path.iterdir())) == (128 + number, [])
