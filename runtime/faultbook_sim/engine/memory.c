// Global memory: allocations, which of their bytes were written, and the checked path to them.
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "engine.h"

enum { GARBAGE = 0xff, GARBAGE_SIZE = 1 << 20 };

Window sim_windows[SLOTS];
static Allocation* by_slot[SLOTS];
static Allocation** live;
static u32 live_count;

void* map_zeros(u64 size) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void* pages = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);
  return pages == MAP_FAILED ? NULL : pages;
}

static Allocation* enrol(Allocation allocation) {
  Allocation* a = resize(NULL, sizeof *a);
  *a = allocation;
  live = resize(live, (live_count + 1) * sizeof *live);
  a->position = live_count;
  return live[live_count++] = a;
}

// Returns NULL when the host has no room.
EXPORT Allocation* sim_allocate(u64 address, u64 size, u64 context) {
  u8* bytes = map_zeros(2 * size);
  if (!bytes) return NULL;
  // All ones is a NaN in every float format. Filling more would commit pages that stay unused.
  memset(bytes, GARBAGE, size < GARBAGE_SIZE ? size : GARBAGE_SIZE);
  return by_slot[address >> SLOT_SHIFT] =
             enrol((Allocation){address, size, context, bytes, bytes + size, 0, 0});
}

EXPORT Allocation* sim_pin(u8* bytes, u64 size) {
  return enrol((Allocation){(u64)bytes, size, 0, bytes, NULL, size, 0});
}

EXPORT u8* sim_bytes(const Allocation* a) { return a->bytes; }

void forget_all_accesses(void) {
  for (u32 i = 0; i < live_count; i++) forget_accesses(live[i]);
}

EXPORT void sim_release(Allocation* a) {
  forget_accesses(a);
  if (a->written) {
    munmap(a->bytes, 2 * a->size);
    by_slot[a->address >> SLOT_SHIFT] = NULL;
    sim_windows[a->address >> SLOT_SHIFT].end = 0;
  }
  live[a->position] = live[--live_count];
  live[a->position]->position = a->position;
  free(a);
}

EXPORT void sim_mark_written(Allocation* a, u64 offset, u64 size) {
  if (offset > a->settled) {
    memset(a->written + offset, 1, size);
  } else if (offset + size > a->settled) {
    a->settled = offset + size;
  }
}

// A copy of unwritten bytes is as unwritten as they are.
EXPORT void sim_copy_marks(Allocation* to, u64 to_offset, const Allocation* from, u64 from_offset,
                           u64 size) {
  u64 known = from->settled > from_offset ? from->settled - from_offset : 0;
  if (known >= size || !to->written) return sim_mark_written(to, to_offset, size);
  if (to->settled > to_offset) {
    memset(to->written + to_offset, 1, to->settled - to_offset);
    to->settled = to_offset;
  }
  memmove(to->written + to_offset + known, from->written + from_offset + known, size - known);
  sim_mark_written(to, to_offset, known);
}

EXPORT void sim_fill(u8* bytes, u32 value, u32 width, u64 count) {
  if (width == 1 || value == 0) return (void)memset(bytes, value, count * width);
  for (u64 i = 0; i < count; i++) memcpy(bytes + i * width, &value, width);
}

void open_windows(const Launch* launch) {
  for (u32 i = 0; i < live_count; i++) {
    Allocation* a = live[i];
    if (!a->written) continue;
    if (a->settled < a->size && a->written[a->settled]) {
      const u8* gap = memchr(a->written + a->settled, 0, a->size - a->settled);
      a->settled = gap ? (u64)(gap - a->written) : a->size;
    }
    u64 open = launch->checks & CHECK_UNINITIALIZED ? a->settled : a->size;
    int watched = launch->counting || launch->checks & CHECK_GLOBAL_RACES;
    if (watched || a->context != launch->context) open = 0;
    sim_windows[a->address >> SLOT_SHIFT] = (Window){a->address + open, (u64)a->bytes - a->address};
  }
}

static Allocation* find_pinned(u64 address) {
  for (u32 i = 0; i < live_count; i++) {
    if (!live[i]->written && address - live[i]->address < live[i]->size) return live[i];
  }
  return NULL;
}

static void track_writes(Thread* t, Allocation* a, u64 offset, u32 access) {
  for (u32 i = offset < a->settled ? a->settled - offset : 0; i < SIZE_OF(access); i++) {
    if (a->written[offset + i] || !is_wanted(t, access, i, 1)) continue;
    if (access & READ) fail(t, UNINITIALIZED, GLOBAL, a->address + offset + i, access);
    a->written[offset + i] = 1;
  }
}

u8* reach_global(Thread* t, u64 address, u32 access, u32 alignment) {
  const Launch* launch = block_of(t)->launch;
  Allocation* a = by_slot[address >> SLOT_SHIFT];
  if (UNLIKELY(!a || a->context != launch->context)) a = find_pinned(address);
  if (UNLIKELY(!a || address - a->address + SIZE_OF(access) > a->size)) {
    fail(t, OUT_OF_BOUNDS, GLOBAL, address, access);
  }
  if (UNLIKELY(address & (alignment - 1))) fail(t, MISALIGNED, GLOBAL, address, access);
  u64 offset = address - a->address;
  if (launch->checks & CHECK_GLOBAL_RACES) track_global(t, a, offset, access);
  if (offset + SIZE_OF(access) > a->settled && launch->checks & CHECK_UNINITIALIZED) {
    track_writes(t, a, offset, access);
  }
  if (launch->counting) count_access(t, GLOBAL, a->address, address, access);
  return a->bytes + offset;
}

u8* sim_global(Thread* t, u64 address, u32 access) {
  return reach_global(t, address, access, SIZE_OF(access));
}

INLINE u8* reach_flat(Thread* t, Space space, const u8* bytes, u32 size, u32 offset, u32 access) {
  if ((u64)offset + SIZE_OF(access) > size) fail(t, OUT_OF_BOUNDS, space, offset, access);
  if (offset & (SIZE_OF(access) - 1)) fail(t, MISALIGNED, space, offset, access);
  return (u8*)bytes + offset;
}

u8* sim_local(Thread* t, u64 address, u32 access) {
  if (block_of(t)->launch->counting) count_access(t, LOCAL, 0, address, access);
  return reach_flat(t, LOCAL, t->local, t->place->local_size, address, access);
}

u8* sim_param(Thread* t, u64 address, u32 access) {
  u32 size = access & WRITE ? 0 : t->place->param_size;
  return reach_flat(t, PARAM, t->place->params, size, address, access);
}

u8* sim_generic(Thread* t, u64 address, u32 access) {
  // Rounded, so that an address just before a window is reported against that window.
  switch ((address + (1u << 31)) >> 32) {
    case SLOT_BASE(SHARED_SLOT) >> 32:
      return sim_shared(t, address, access);
    case SLOT_BASE(LOCAL_SLOT) >> 32:
      return sim_local(t, address, access);
    case SLOT_BASE(PARAM_SLOT) >> 32:
      return sim_param(t, address, access);
    default:
      return sim_global(t, address, access);
  }
}
