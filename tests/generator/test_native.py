"""The C header, compiled and run, and the Python that reads its records."""

import ctypes
import shutil
import subprocess
from pathlib import Path

import pytest

PROGRAM = """
#include <pthread.h>
#include "errors.h"

static int winners;

static void *report(void *record) {
  long long order = (long long)(1ULL << 40);
  shop_errors_record *shared = (shop_errors_record *)record;
  int won = shop_errors_raise_bad_order_too_heavy(shared, order, 2.5, "B7", 3);
  __sync_fetch_and_add(&winners, won);
  return 0;
}

#ifdef __cplusplus
extern "C" {
#endif
int race(shop_errors_record *record) {
  pthread_t threads[8];
  for (int n = 0; n < 8; n++) pthread_create(threads + n, 0, report, record);
  for (int n = 0; n < 8; n++) pthread_join(threads[n], 0);
  return winners + shop_errors_raise_bad_order(record, 1, "too late");
}
int refuse(shop_errors_record *record, const char *text) {
  return shop_errors_raise_bad_order(record, -1, text) * (int)sizeof *record;
}
#ifdef __cplusplus
}
#endif
"""
KERNEL = """
extern "C" __global__ void check(shop_errors_record *record, const float *x) {
  if (x[threadIdx.x] > 30)
    shop_errors_raise_bad_order_too_heavy(record, threadIdx.x, x[0], "B7", 0);
}
"""


@pytest.mark.parametrize("language", [["cc", "-std=c11"], ["c++", "-std=c++11", "-xc++"]], ids=str)
def test_the_first_fault_becomes_the_generated_class(shop_project, shop, language):
    if shutil.which(language[0]) is None:
        pytest.skip(f"{language[0]} is not installed")
    source, path = shop_project.write("use.c", PROGRAM), shop_project.folder / f"{language[0]}.so"
    options = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-O2", "-shared", "-fPIC", "-pthread"]
    subprocess.run(
        [*language, *options, f"-I{shop_project.out}/include", source, "-o", path], check=True
    )
    library, record = ctypes.CDLL(str(path)), ctypes.create_string_buffer(shop.RECORD_SIZE)
    assert shop.from_record(record) is None
    assert library.race(record) == 1
    error = shop.from_record(record)
    assert repr(error) == repr(shop.BadOrder.TooHeavy(1 << 40, 2.5, Path("B7"), True))
    for text, kept in [(None, ""), (b"a" + "é".encode() * 40, "a" + "é" * 30 + "...")]:
        record = ctypes.create_string_buffer(shop.RECORD_SIZE)
        assert library.refuse(record, text) == shop.RECORD_SIZE
        assert (shop.from_record(record).order, shop.from_record(record).reason) == (-1, kept)


def test_nvrtc_compiles_it_without_a_warning(shop_project):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    source = (shop_project.out / "include/errors.h").read_bytes() + KERNEL.encode()
    _, program = nvrtc.nvrtcCreateProgram(source, b"check.cu", 0, [], [])
    [status] = nvrtc.nvrtcCompileProgram(program, 1, [b"--gpu-architecture=sm_80"])
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(program)
    assert (status, log) == (nvrtc.nvrtcResult.NVRTC_SUCCESS, b"\0")


@pytest.mark.parametrize("number", [None, 99, 11], ids=["empty", "unknown", "cut short"])
def test_another_buffer_is_refused(shop, number):
    record = b"" if number is None else (ctypes.c_int * 4)(1, number)
    with pytest.raises(ValueError, match="no record of shop_errors"):
        shop.from_record(record)
