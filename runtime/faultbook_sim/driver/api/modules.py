"""Module and library management."""

import ctypes
from pathlib import Path

from ...errors import Unsupported
from ...ptx.cubin import ELF_MAGIC, read_image
from ...terminal import say
from ..allocations import DeviceMemory
from ..entry import entry, get_text, put, put_optional
from ..images import Function, Image, Module, parse_image
from ..state import Driver
from ..status import Refusal, Status, require
from ..work import Context, Resource, finish_context

_FATBIN_MAGICS = (b"\x50\xed\x55\xba", b"\xb1\x43\x62\x46")
_LAZY_LOADING = 2


class Library(Resource):
    """An image that is loaded into each context when that context first needs it."""

    noun = "library"

    def __init__(self, image: Image) -> None:
        super().__init__(None)
        self.image = image
        self.modules: dict[Context, Module] = {}
        self.kernels: dict[str, Kernel] = {}


class Kernel(Resource):
    noun = "kernel"

    def __init__(self, library: Library, name: str) -> None:
        super().__init__(None, owned=False)
        self.library, self.name = library, name


def _read(address: int) -> bytes:
    require(address, "the image is null")
    start = ctypes.string_at(address)
    if not start.startswith(ELF_MAGIC):
        return start
    try:
        return read_image(lambda size: _read_own_memory(address, size))
    except (ValueError, OSError, OverflowError) as error:
        raise Refusal(Status.INVALID_IMAGE, f"the CUBIN is damaged: {error}") from error


def _read_own_memory(address: int, size: int) -> bytes:
    """Fails where a damaged header would send a plain read off the end of the mapping."""
    if size >= 1 << 31:
        raise ValueError(f"it claims to be {size} bytes long")
    with Path("/proc/self/mem").open("rb", buffering=0) as memory:
        memory.seek(address)
        data = memory.read(size)
    if len(data) < size:
        raise ValueError("it is cut short")
    return data


def _accept(driver: Driver, data: bytes) -> Image:
    if data.startswith(_FATBIN_MAGICS):
        raise Unsupported("fat binaries; load the PTX, or a CUBIN built with -lineinfo")
    refused = driver.options.refuse_cubins and data.startswith(ELF_MAGIC)
    require(not refused, "CUBINs are being refused", Status.NO_BINARY_FOR_GPU)
    image = parse_image(data)
    if image is None:
        reason = "this CUBIN carries no PTX to run; compile with -lineinfo, or load the PTX"
        say(reason)
        raise Refusal(Status.NO_BINARY_FOR_GPU, reason)
    _check_target(driver, image)
    return image


def _check_target(driver: Driver, image: Image) -> None:
    device, target = driver.architecture.capability, image.ptx.target
    built = image.cubin.capability if image.cubin else int(target.rstrip("af"))
    # A CUBIN runs within its major version, as does PTX for a family; `a` is for one GPU only.
    fits = built == device if target.endswith("a") else built <= device
    if image.cubin or target.endswith("f"):
        fits = fits and built // 10 == device // 10
    if image.cubin:
        require(fits, f"the CUBIN is for sm_{built}", Status.NO_BINARY_FOR_GPU)
        return
    if driver.options.driver_version:
        major, minor = driver.version // 1000, driver.version // 10 % 100
        # PTX 8.x goes with CUDA 12.x, except that 12.6 brought none and the later ones lag by one.
        newest = (major - 4, minor - (major == 12 and minor > 5))
        reason = "the PTX is version {}.{}, and the driver knows {}.{}".format(
            *image.ptx.version, *newest
        )
        require(image.ptx.version <= newest, reason, Status.UNSUPPORTED_PTX_VERSION)
    require(fits, f"the PTX is for sm_{target}", Status.INVALID_PTX)


def _instantiate(driver: Driver, context: Context, image: Image, *, owned: bool) -> Module:
    module = Module(context, image, owned=owned)
    driver.add(module)
    try:
        for name, variable in image.ptx.variables.items():
            if variable.space in ("global", "const"):
                require(not variable.external, f"{name} is not defined", Status.INVALID_PTX)
                module.variables[name] = DeviceMemory(
                    driver.memory, context, max(1, variable.size), name
                )
                driver.add(module.variables[name])
        module.initialize_variables()
    except BaseException:
        _unload(driver, module)
        raise
    return module


def _unload(driver: Driver, module: Module) -> None:
    for part in (*module.variables.values(), *module.functions.values(), module):
        driver.remove(part)


def _check_kernel(image: Image, name: str) -> None:
    found = image.ptx.functions.get(name)
    require(found and found.is_kernel, f"there is no kernel called {name}", Status.NOT_FOUND)


def _function(driver: Driver, module: Module, name: str) -> Function:
    _check_kernel(module.image, name)
    if name not in module.functions:
        module.functions[name] = Function(module, name)
        driver.add(module.functions[name])
    return module.functions[name]


def _module_of(driver: Driver, library: Library, context: Context) -> Module:
    if context not in library.modules or not library.modules[context].loaded:
        library.modules[context] = _instantiate(driver, context, library.image, owned=False)
    return library.modules[context]


def function_for(driver: Driver, handle: int, context: Context | None = None) -> Function:
    """The function behind a CUfunction or a CUkernel."""
    kernel = driver.lookup(handle)
    if isinstance(kernel, Kernel):
        return _function(
            driver, _module_of(driver, kernel.library, context or driver.current()), kernel.name
        )
    return driver.find(Function, handle)


def _read_file(path: int) -> bytes:
    try:
        data = Path(get_text(path)).read_bytes()
    except OSError as error:
        raise Refusal(Status.FILE_NOT_FOUND, str(error)) from error
    return data if data.startswith(ELF_MAGIC) else data.partition(b"\0")[0]


def _load(driver: Driver, handle: int, data: bytes) -> None:
    context = driver.current()
    require(handle, "the pointer for the result is null")
    put(handle, "Q", _instantiate(driver, context, _accept(driver, data), owned=True).handle)


@entry("cuModuleLoad")
def load_file(driver: Driver, handle: int, path: int) -> None:
    _load(driver, handle, _read_file(path))


@entry("cuModuleLoadData")
@entry("cuModuleLoadDataEx")  # its options tune a compiler that is not there
def load_data(driver: Driver, handle: int, image: int) -> None:
    _load(driver, handle, _read(image))


@entry("cuModuleUnload")
def unload(driver: Driver, handle: int) -> None:
    module = driver.find(Module, handle)
    require(module.owned, "the module belongs to a library", Status.NOT_PERMITTED)
    finish_context(module.context, driver.random)
    _unload(driver, module)


@entry("cuModuleGetFunction")
def get_function(driver: Driver, function: int, handle: int, name: int) -> None:
    put(function, "Q", _function(driver, driver.find(Module, handle), get_text(name)).handle)


@entry("cuModuleGetGlobal_v2")
def get_global(driver: Driver, address: int, size: int, handle: int, name: int) -> None:
    variable = driver.find(Module, handle).variables.get(get_text(name))
    if variable is None:
        raise Refusal(Status.NOT_FOUND, f"there is no variable called {get_text(name)}")
    put_optional("Q", (address, variable.address), (size, variable.size))


@entry("cuModuleGetLoadingMode")
def get_loading_mode(driver: Driver, mode: int) -> None:
    put(mode, "i", _LAZY_LOADING)


@entry("cuLibraryLoadData")
def load_library(driver: Driver, handle: int, image: int) -> None:
    require(handle, "the pointer for the result is null")
    put(handle, "Q", driver.add(Library(_accept(driver, _read(image)))))


@entry("cuLibraryLoadFromFile")
def load_library_file(driver: Driver, handle: int, path: int) -> None:
    require(handle, "the pointer for the result is null")
    put(handle, "Q", driver.add(Library(_accept(driver, _read_file(path)))))


@entry("cuLibraryUnload")
def unload_library(driver: Driver, handle: int) -> None:
    library = driver.find(Library, handle)
    for module in library.modules.values():
        if module.loaded:
            finish_context(module.context, driver.random)
            _unload(driver, module)
    for part in (*library.kernels.values(), library):
        driver.remove(part)


@entry("cuLibraryGetKernel")
def get_kernel(driver: Driver, kernel: int, handle: int, name_address: int) -> None:
    library, name = driver.find(Library, handle), get_text(name_address)
    _check_kernel(library.image, name)
    if name not in library.kernels:
        library.kernels[name] = Kernel(library, name)
    put(kernel, "Q", driver.add(library.kernels[name]))


@entry("cuLibraryGetModule")
def get_module(driver: Driver, module: int, handle: int) -> None:
    put(module, "Q", _module_of(driver, driver.find(Library, handle), driver.current()).handle)


@entry("cuLibraryGetGlobal")
def get_library_global(driver: Driver, address: int, size: int, handle: int, name: int) -> None:
    module = _module_of(driver, driver.find(Library, handle), driver.current())
    get_global(driver, address, size, module.handle, name)


@entry("cuKernelGetFunction")
def get_kernel_function(driver: Driver, function: int, handle: int) -> None:
    put(function, "Q", function_for(driver, driver.find(Kernel, handle).handle).handle)
