"""Causes one real fault on the first GPU, and prints what the runtime made of it."""

import json
import os
import sys

import numpy as np

from faultbook_errors import FaultbookError
from faultbook_llm import open_device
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
