"""Fails each driver call of load, generate and close in turn, and judges what follows."""

import sys
from collections import Counter
from typing import NamedTuple
from unittest import mock

import pytest

import faultbook_errors as errors
from faultbook_llm import load, open_device

# NVRTC's module is imported now, or it would keep the recorder in place of `call_binding`.
from faultbook_llm.device.cuda import driver, nvrtc  # noqa: F401

from .checkpoints import LLAMA, expected, greedy
from .devices import fresh_simulator

PROMPT, ANSWER = (ids[:n] for ids, n in zip(expected(LLAMA), (None, 3), strict=False))
INVALID_VALUE, OUT_OF_MEMORY, ILLEGAL_ADDRESS = 1, 2, 700

# What an ordinary failure of each call becomes. None is a recovery. The rest are CudaErrors.
OUTCOMES = {
    "cuLaunchKernel": {errors.ExecutionFailed},
    "cuLaunchKernelEx": {errors.ExecutionFailed},
    "cuFuncSetAttribute": {errors.ExecutionFailed},
    "cuGraphLaunch": {errors.ExecutionFailed},
    "cuMemcpyHtoDAsync": {errors.CopyFailed},
    "cuMemcpyDtoHAsync": {errors.CopyFailed},
    "cuMemcpyDtoDAsync": {errors.CopyFailed},
    "cuEventSynchronize": {errors.CopyFailed},
    "cuEventRecord": {errors.CopyFailed},
    "cuMemsetD8Async": {errors.CopyFailed},
    "cuStreamSynchronize": {errors.CopyFailed, errors.CudaError, None},
    "cuModuleLoadData": {errors.CompilationFailed},
    "cuModuleGetFunction": {errors.LoadFunction},
    "cuCtxPushCurrent": {errors.CudaError, None},
}
CLEAN_UP = ("Destroy", "Free", "FreeHost", "Unload", "Release", "PopCurrent")


class Call(NamedTuple):
    op: str
    nth: int
    # The entry point that the bindings call for `op`.
    entry: str
    # The runtime's own frames, innermost first.
    site: tuple[tuple[str, int], ...]


def answer(model):
    return model.generate(PROMPT, greedy(len(ANSWER))).token_ids


def record_calls():
    calls, counts, real = [], Counter(), driver.call_binding

    def recording(library, check, op, *arguments):
        frames, frame = [], sys._getframe(1)
        while frame:
            if frame.f_globals["__name__"].startswith("faultbook_llm."):
                frames.append((frame.f_code.co_qualname, frame.f_lineno))
            frame = frame.f_back
        counts[op] += 1
        calls.append(Call(op, counts[op], "", tuple(frames)))
        return real(library, check, op, *arguments)

    recorder = mock.patch.object(driver, "call_binding", recording)
    with fresh_simulator() as gpu, recorder, load(LLAMA, "cuda") as model:
        assert answer(model) == ANSWER
    # Being strict, this also shows that no call gets to the driver by another way.
    return [call._replace(entry=entry) for call, entry in zip(calls, gpu.calls, strict=True)]


def survive_ordinary_fault(call, status):
    failure = None
    with fresh_simulator(fail=[f"{call.entry}:{status}:{call.nth}"], checks=()) as gpu:
        try:
            model = load(LLAMA, "cuda")
        except errors.FaultbookError as error:
            failure = error
            assert gpu.leaks() == []
            model = load(LLAMA, "cuda")
        with model:
            try:
                tokens = answer(model)
            except errors.FaultbookError as error:
                failure = error
                tokens = answer(model)
            assert tokens == ANSWER
            assert model._engine.occupancy().pages_held == 0
        assert gpu.calls.count(call.entry) >= call.nth, "the fault never fired"
        assert (gpu.leaks(), gpu.faults) == ([], [])

    allowed = {None} if call.op.endswith(CLEAN_UP) else OUTCOMES.get(call.op, {errors.CudaError})
    if status == OUT_OF_MEMORY:
        allowed = {None} if call.op == "cuMemAlloc" else {c and errors.OutOfMemory for c in allowed}
    assert (failure and type(failure)) in allowed
    if failure:
        assert (failure.__cause__.op, failure.__cause__.status) == (call.op, status)
        assert not failure.poisoned


def survive_poison(call):
    with fresh_simulator(fail=[f"{call.entry}:{ILLEGAL_ADDRESS}:{call.nth}"], checks=()) as gpu:
        with pytest.raises(errors.DevicePoison) as first, load(LLAMA, "cuda") as model:
            assert answer(model) == ANSWER
        with pytest.raises(errors.DevicePoison) as later:
            open_device("cuda")
        fault = first.value.__cause__
        assert (fault.op, fault.status) == (call.op, ILLEGAL_ADDRESS)
        assert later.value.__cause__ is fault
        assert (gpu.calls[-1], gpu.calls.count(call.entry)) == (call.entry, call.nth)
