"""Causes one real fault on the first GPU, and prints what the runtime made of it."""

import json
import os
import sys

import numpy as np

from faultbook_errors import FaultbookError
from faultbook_llm import open_device
from faultbook_llm.device import Graph
from support.devices import examples, scale


def outcome(action):
    try:
        action()
    except FaultbookError as error:
        return [type(error).__name__, getattr(error.__cause__, "status", None)]
    return None


def use(device):
    x = device.upload(np.float32([1]))
    scale(device, x)
    assert x.read() == 2


def illegal_address(device):
    examples(device).kernel("poke").launch(device.buffer(1).zero(), np.int64(1 << 36), grid=1)
    device.synchronize()


def device_assert(device):
    examples(device).kernel("insist").launch(2, grid=1)
    device.synchronize()


def illegal_instruction(device):
    """The mask leaves out a lane that makes the call."""
    examples(device).kernel("meet").launch(np.uint32(0x7FFFFFFF), grid=1, block=32)
    device.synchronize()


def misaligned_address(device):
    examples(device).kernel("poke_bytes").launch(device.buffer(8, np.uint8).zero(), 1, grid=1)
    device.synchronize()


def fault_on_order(order):
    """Whenever the file `order` names a fault, cause it before a step, and note the outcome."""
    replay = Graph.replay

    def faulty_replay(graph):
        if order.exists():
            fault = order.read_text()
            order.unlink()
            order.with_name(fault).write_text(
                json.dumps(outcome(lambda: globals()[fault](graph._device)))
            )
        replay(graph)

    Graph.replay = faulty_replay


def missing_entry_point(device):
    examples(device).kernel("absent")


def out_of_memory(device):
    device.buffer(device.memory().total + 1, np.uint8).allocate()


def fork(device):
    if child := os.fork():
        os.waitpid(child, 0)
        return
    reopened = outcome(lambda: use(open_device(device.name)))
    print(json.dumps([outcome(lambda: use(device)), reopened]), flush=True)
    device.close()
    os._exit(0)


if __name__ == "__main__":
    with open_device(sys.argv[2]) as opened:
        use(opened)
        first = outcome(lambda: globals()[sys.argv[1]](opened))
        print(json.dumps([first, outcome(lambda: use(opened))]))
