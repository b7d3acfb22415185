// The engine's own memory on the host. Running out of it ends the process.
#include <stdio.h>
#include <stdlib.h>

#include "engine.h"

void* demand(void* memory) {
  if (!memory) {
    fputs("faultbook-sim: the host is out of memory\n", stderr);
    abort();
  }
  return memory;
}

void* resize(void* memory, size_t size) { return demand(realloc(memory, size ? size : 1)); }
