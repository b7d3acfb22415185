// libcuda.so.1: hands every call to one Python function.
//
// Python's functions are looked up at run time, so this needs no Python headers, and a program
// that is not Python gets an explanation instead of a link error.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define PYTHON(name, Result, ...) ((Result (*)(__VA_ARGS__))dlsym(RTLD_DEFAULT, #name))

enum { NOT_INITIALIZED = 3, NO_DEVICE = 100, NOT_SUPPORTED = 801, UNKNOWN = 999 };
typedef uint64_t Word;
typedef void* Object;

// Set by dispatch.py, which keeps the function alive.
EXPORT Object faultbook_sim_dispatch;

static Object held[3];

static int raise_held(void* unused) {
  (void)unused;
  PYTHON(PyErr_Restore, void, Object, Object, Object)(held[0], held[1], held[2]);
  held[0] = NULL;
  return -1;
}

// An exception cannot cross the driver's interface. On the main thread it may be a signal
// handler's, such as KeyboardInterrupt, so it is raised again once the caller is back in Python.
static int pass_on_exception(void) {
  if (syscall(SYS_gettid) == getpid() && !held[0] &&
      !PYTHON(Py_AddPendingCall, int, int (*)(void*), void*)(raise_held, NULL)) {
    PYTHON(PyErr_Fetch, void, Object*, Object*, Object*)(&held[0], &held[1], &held[2]);
  } else {
    PYTHON(PyErr_WriteUnraisable, void, Object)(NULL);
  }
  return UNKNOWN;
}

static void release(Object object) { PYTHON(Py_DecRef, void, Object)(object); }

static int bootstrap(const char* script) {
  Object runpy = PYTHON(PyImport_ImportModule, Object, const char*)("runpy");
  if (!runpy) return 0;
  Object path = PYTHON(PyUnicode_DecodeFSDefault, Object, const char*)(script);
  Object globals = PYTHON(PyObject_CallMethod, Object, Object, const char*, const char*, ...)(
      runpy, "run_path", "N", path);
  release(runpy);
  release(globals);
  return globals != NULL;
}

static int call_python(int index, const Word* arguments, size_t size) {
  if (!faultbook_sim_dispatch) {
    const char* script = getenv("FAULTBOOK_SIM_BOOTSTRAP");
    if (script && !bootstrap(script)) return pass_on_exception();
    if (!faultbook_sim_dispatch) return NOT_INITIALIZED;
  }
  Object bytes = PYTHON(PyBytes_FromStringAndSize, Object, const void*, ssize_t)(arguments, size);
  Object result = PYTHON(PyObject_CallFunction, Object, Object, const char*, ...)(
      faultbook_sim_dispatch, "iN", index, bytes);
  if (!result) return pass_on_exception();
  int status = PYTHON(PyLong_AsLong, long, Object)(result);
  release(result);
  return status;
}

static __attribute__((noinline)) int forward(int index, const Word* arguments, size_t size) {
  int (*running)(void) = PYTHON(Py_IsInitialized, int, void);
  if (!running) {
    fputs("faultbook-sim: only Python programs can use the simulated driver\n", stderr);
    return NOT_SUPPORTED;
  }
  if (!running()) return 0;  // a finalizer at exit, whose resources go with the process
  int state = PYTHON(PyGILState_Ensure, int, void)();
  // A destructor may call the driver while an exception is on its way up.
  Object error[3];
  PYTHON(PyErr_Fetch, void, Object*, Object*, Object*)(&error[0], &error[1], &error[2]);
  int status = call_python(index, arguments, size);
  PYTHON(PyErr_Restore, void, Object, Object, Object)(error[0], error[1], error[2]);
  PYTHON(PyGILState_Release, void, int)(state);
  return status;
}

// NVIDIA's compilers start the driver just to look in its cache of binaries. They are told that
// there is no GPU, so that their calls neither use up injected failures nor show among the
// program's.
static int is_compiler(const void* caller) {
  Dl_info found;
  return dladdr(caller, &found) &&
         (strstr(found.dli_fname, "libnvrtc") || strstr(found.dli_fname, "libnvJitLink"));
}

// Every argument of every entry point is an integer or a pointer, passed in a word of its own.
#define ENTRY(symbol, index, parameters, ...)                                                     \
  EXPORT int symbol parameters {                                                                  \
    if (!strcmp(#symbol, "cuInit") && is_compiler(__builtin_return_address(0))) return NO_DEVICE; \
    const Word arguments[] = {__VA_ARGS__};                                                       \
    return forward(index, arguments, sizeof arguments);                                           \
  }
#define ALIAS(symbol, original) EXPORT int symbol() __attribute__((alias(#original)));

#include "entries.h"
