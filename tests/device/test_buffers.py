import gc

import numpy as np
import pytest

import faultbook_errors as errors
from faultbook_llm import open_device
from faultbook_llm.device.buffer import as_dtype
from support.devices import scale

TWELVE = np.arange(12, dtype=np.float32)


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16", "bfloat16", "float32"])
@pytest.mark.parametrize("shape", [(), (0,), (5,), (3, 4)])
def test_round_trip(device, dtype, shape):
    array = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(as_dtype(dtype))
    back = device.upload(array).read()
    assert (back.dtype, back.shape, back.tobytes()) == (array.dtype, shape, array.tobytes())


def test_strided_arrays_are_copied_in_their_own_order(device):
    array = TWELVE.reshape(3, 4).T
    assert np.array_equal(device.upload(array).read(), array)


def test_memory_is_taken_at_the_first_write(device):
    buffer = device.buffer(12)
    assert not buffer.allocated
    with pytest.raises(errors.NotAllocated):
        buffer.read()
    with pytest.raises(errors.NotAllocated):
        scale(device, buffer)
    buffer.view(4, 2).zero()
    assert buffer.allocated


def test_views_share_memory(device):
    buffer = device.upload(TWELVE)
    buffer.view(4, (2, 3)).view(1, 2).write(np.float32([-1, -2]))
    assert buffer.read().tolist() == [0, 1, 2, 3, 4, -1, -2, 7, 8, 9, 10, 11]


@pytest.mark.parametrize(("offset", "size"), [(-1, 2), (11, 2), (13, 0), (0, 13)])
def test_a_view_stays_inside(device, offset, size):
    with pytest.raises(errors.InvalidView) as caught:
        device.buffer(12).view(offset, size)
    assert (caught.value.offset, caught.value.size, caught.value.buffer_size) == (offset, size, 12)


def test_copies_within_and_between_devices(cuda, cpu):
    source = cuda.upload(TWELVE)
    near = cuda.buffer(12).copy_from(source)
    assert np.array_equal(cpu.buffer(12).copy_from(near).numpy(), TWELVE)
    with pytest.raises(errors.CopyFailed, match="overlap"):
        source.view(0, 6).copy_from(source.view(5, 6))


@pytest.mark.parametrize(
    "fill",
    [
        lambda buffer: buffer.zero(),
        lambda buffer: buffer.view(1, 2).zero(),
        lambda buffer: buffer.write(np.zeros(4)),
        lambda buffer: buffer.write_bytes(bytes(32)),
        lambda buffer: buffer.copy_from(buffer.device.upload(np.zeros(4))),
    ],
)
def test_a_borrowed_array_is_never_filled(cpu, fill):
    array = np.ones(4)
    with pytest.raises(errors.CopyFailed.Borrowed):
        fill(cpu.borrow(array))
    assert array.tolist() == [1] * 4


def test_a_refused_write_changes_nothing(device):
    buffer = device.upload(TWELVE)
    with pytest.raises(errors.ShapeMismatch):
        buffer.write(np.zeros((3, 4), np.float32))
    with pytest.raises(errors.TypeMismatch):
        buffer.write(np.zeros(12, np.int32))
    with pytest.raises(errors.SizeMismatch):
        buffer.write_bytes(bytes(47))
    assert np.array_equal(buffer.read(), TWELVE)


@pytest.mark.parametrize("dtype", [object, ">f4", "nonsense", str])
def test_element_types_that_a_device_cannot_hold(cpu, dtype):
    with pytest.raises(errors.UnsupportedDType):
        cpu.buffer(1, dtype)


def test_release_ends_every_view(device):
    buffer = device.upload(TWELVE)
    view = buffer.view(0, 4)
    buffer.release()
    buffer.release()
    for use in (view.read, view.zero, lambda: buffer.write(TWELVE)):
        with pytest.raises(errors.NotAllocated):
            use()


def test_a_host_view_outlives_its_buffer_and_device():
    with open_device("cpu") as device:
        view = device.upload(TWELVE).numpy((3, 4))
        gc.collect()
        device.buffer(12).zero()
    assert np.array_equal(view.ravel(), TWELVE)


def test_more_than_the_device_has(device):
    with pytest.raises(errors.OutOfMemory) as caught:
        device.buffer(1 << 50, np.uint8).allocate()
    assert caught.value.requested == 1 << 50
    assert 0 < caught.value.free <= caught.value.total < 1 << 50
    assert np.array_equal(device.upload(TWELVE).read(), TWELVE)


def test_freed_blocks_are_reused(simulator):
    gpu = simulator()
    with open_device("cuda") as device:
        for _ in range(5):
            device.buffer(1000).zero()
        assert gpu.calls.count("cuMemAlloc") == 1
    assert gpu.leaks() == []


def test_the_cache_is_emptied_before_giving_up(simulator):
    gpu = simulator(memory="64MiB")
    with open_device("cuda") as device:
        device.buffer(30 << 20, np.uint8).allocate().release()
        held = device.buffer(50 << 20, np.uint8).allocate()
        assert gpu.calls.count("cuMemAlloc") == 3
        with pytest.raises(errors.OutOfMemory):
            device.buffer(30 << 20, np.uint8).allocate()
        assert gpu.calls.count("cuMemAlloc") == 5
        assert held.allocated


def test_a_dropped_device_gives_everything_back(simulator):
    gpu = simulator()
    device = open_device("cuda")
    scale(device, device.upload(TWELVE))
    del device
    gc.collect()
    assert gpu.leaks() == []


def test_a_closed_device_refuses_work(device):
    buffer = device.upload(TWELVE)
    device.close()
    device.close()
    for use in (buffer.read, device.synchronize, lambda: device.buffer(1)):
        with pytest.raises(errors.InvalidState, match="closed"):
            use()
    buffer.release()


def test_a_large_upload_does_not_depend_on_the_array_afterwards(device):
    array = np.arange(5_000_003, dtype=np.int32)
    buffer = device.upload(array)
    array[:] = 0
    assert np.array_equal(buffer.read(), np.arange(5_000_003))
