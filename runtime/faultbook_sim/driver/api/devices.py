"""Device management."""

from ... import architectures as limits
from ...errors import Unsupported
from ..entry import Int, entry, put
from ..state import Driver
from ..status import require

# Features that the simulator lacks, and so reports as absent: integrated memory, ECC, pageable
# access, cooperative and cluster launches, virtual memory management, IPC and the like.
_ABSENT = (
    *(18, 20, 32, 34, 35, 50, 84, 85, 86, 88, 92, 93, 94, 95, 96, 98),
    *(*range(100, 106), *range(107, 111), *range(112, 131), 132, 133),
)


def _attributes(driver: Driver, ordinal: int) -> dict[int, int]:
    """By the numbers of CUdevice_attribute."""
    gpu = driver.architecture
    return dict.fromkeys(_ABSENT, 0) | {
        1: limits.MAX_THREADS,
        **dict(enumerate(limits.MAX_BLOCK + limits.MAX_GRID, 2)),
        8: limits.DEFAULT_SHARED,
        9: 64 * limits.KIB,  # constant memory
        10: 32,  # warp size
        11: 2**31 - 1,  # pitch
        12: limits.REGISTERS_PER_BLOCK,
        13: 1_000_000,  # clock in kHz: %clock counts nanoseconds
        14: 512,  # texture alignment
        15: 1,  # copies overlap kernels
        16: gpu.multiprocessors,
        17: int(driver.options.timeout is not None),
        19: 1,  # host memory can be mapped
        31: 1,  # concurrent kernels
        33: 1 + ordinal,  # PCI bus
        36: 1_000_000,  # memory clock in kHz, nominal
        37: 256,  # memory bus width, nominal
        38: gpu.l2_size,
        39: gpu.threads_per_multiprocessor,
        40: 2,  # copy engines
        41: 1,  # unified addressing
        75: gpu.capability // 10,
        76: gpu.capability % 10,
        78: 1,  # stream priorities
        79: 1,  # globals are cached in L1
        80: 1,  # locals are cached in L1
        81: gpu.shared_per_multiprocessor,
        82: limits.REGISTERS_PER_BLOCK,
        83: 1,  # managed memory
        89: 1,  # concurrent access to it
        90: 1,  # preemption
        91: 1,  # registered memory keeps its address
        97: gpu.shared_per_block,
        99: 1,  # host memory can be registered
        106: gpu.blocks_per_multiprocessor,
        111: gpu.shared_per_multiprocessor - gpu.shared_per_block,
    }


def _put_text(destination: int, room: int, text: str) -> None:
    require(room > 0, "there is no room for the text")
    data = text.encode()[: room - 1]
    put(destination, f"{len(data) + 1}s", data)


@entry("cuDeviceGetCount")
def get_count(driver: Driver, count: int) -> None:
    put(count, "i", len(driver.devices))


@entry("cuDeviceGet")
def get_device(driver: Driver, device: int, ordinal: Int) -> None:
    put(device, "i", driver.device(ordinal).ordinal)


@entry("cuDeviceGetName")
def get_name(driver: Driver, name: int, room: Int, ordinal: Int) -> None:
    driver.device(ordinal)
    _put_text(name, room, f"Simulated GPU ({driver.options.arch})")


@entry("cuDeviceGetPCIBusId")
def get_bus(driver: Driver, name: int, room: Int, ordinal: Int) -> None:
    _put_text(name, room, f"0000:{1 + driver.device(ordinal).ordinal:02X}:00.0")


@entry("cuDeviceGetUuid_v2", "cuDeviceGetUuid")
def get_uuid(driver: Driver, uuid: int, ordinal: Int) -> None:
    put(uuid, "15sB", b"faultbook-sim", driver.device(ordinal).ordinal)


@entry("cuDeviceTotalMem_v2")
def get_total_memory(driver: Driver, size: int, ordinal: Int) -> None:
    put(size, "Q", driver.device(ordinal).capacity)


@entry("cuDeviceGetAttribute")
def get_attribute(driver: Driver, value: int, attribute: Int, ordinal: Int) -> None:
    attributes = _attributes(driver, driver.device(ordinal).ordinal)
    require(attribute > 0, "no such attribute")
    if attribute not in attributes:
        raise Unsupported(f"device attribute {attribute}")
    put(value, "i", attributes[attribute])


@entry("cuDeviceComputeCapability")
def get_capability(driver: Driver, major: int, minor: int, ordinal: Int) -> None:
    get_attribute(driver, major, 75, ordinal)
    get_attribute(driver, minor, 76, ordinal)


@entry("cuDeviceCanAccessPeer")
def can_access_peer(driver: Driver, answer: int, ordinal: Int, peer: Int) -> None:
    driver.device(ordinal)
    driver.device(peer)
    put(answer, "i", 0)
