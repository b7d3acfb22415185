// What a kernel with fences, atomics or volatile accesses sees of the engine, beyond kernel.h.
#pragma once

#include "kernel.h"

// How a fence or a strong access orders memory.
enum {
  DEVICE_SCOPE = 1,  // or wider; without it, the scope is the block
  RELEASES = 2,
  ACQUIRES = 4,
  SEQUENTIAL = 8,  // fence.sc, which __threadfence is
  OBSERVES = 16,   // the thread gets the value, as it does not from `red`
  UPDATES = 32,    // a read-modify-write, which passes on what earlier writes released
};

EXPORT void sim_order(Thread* t, u32 manner);

// Gives the manner of the strong access that follows.
EXPORT void sim_strong(Thread* t, u32 manner);
