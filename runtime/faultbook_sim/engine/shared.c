// Shared memory: bounds, races, reads of what was never written, and cp.async.
//
// Each granule keeps stamps of its last write and of two recent reads. A stamp holds the clock,
// the instruction and the thread. Two accesses race when no barrier of both threads lies between
// their stamps, so a race is found whichever of them happened to run first. The clock runs on from
// block to block, which spares clearing the stamps.
#include <string.h>

#include "engine.h"

enum { TRACKED = CHECK_RACES | CHECK_UNINITIALIZED };
enum { THREAD_BITS = 0x3ff, STAMP_IN_FLIGHT = 0x800 };

INLINE u64 time_stamp(u32 time) { return (u64)time << 32; }

INLINE u64 stamp_of(const Thread* t, u32 access) {
  return time_stamp(block_of(t)->clock) | (access & (~0u << SITE_SHIFT | STRONG)) | t->index;
}

void reset_shared(Block* b) {
  if (b->clock >> 31 || b->copying) {
    // Copies that were never awaited have left stamps that no clock would outdate.
    memset(b->cells, 0, sizeof(Cell) * (b->clock >> 31 ? MAX_SHARED : b->copying));
    for (u32 i = 0; i < MAX_THREADS; i++) b->copies[i].count = 0;
    b->copying = 0;
  }
  if (b->clock >> 31) {
    memset(b->warps, 0, sizeof b->warps);
    memset(b->lines, 0, sizeof b->lines);
    for (u32 i = 0; i < MAX_THREADS; i++) b->threads[i].fenced = b->threads[i].observed = 0;
    b->clock = 0;
  }
  b->started = b->fenced = ++b->clock;
  if (!(b->launch->checks & CHECK_UNINITIALIZED)) memset(b->shared, 0xff, b->launch->total_shared);
}

static void check_order(Thread* t, u32 address, u32 access, u64 earlier, u32 earlier_kind) {
  Block* b = block_of(t);
  if (!(b->launch->checks & CHECK_RACES)) return;
  u32 other = earlier & THREAD_BITS, in_flight = earlier & STAMP_IN_FLIGHT;
  if (!in_flight && (other == t->index || access & earlier & STRONG ||
                     earlier >> 32 < ordered_until(b, t->index, other, earlier_kind))) {
    return;
  }
  b->fault.other_thread = other;
  b->fault.other_access = ACCESS((u32)earlier >> SITE_SHIFT, earlier_kind, 0);
  fail(t, in_flight ? COPY_IN_FLIGHT : RACE, SHARED, address, access);
}

// Keeps the newest reader and one other, of another warp if there is one: a later write that is
// ordered after both is very nearly always ordered after all.
INLINE void note_reader(u64* reads, u64 stamp, u64 fenced) {
  u64 last = reads[0], other = reads[1], warp_bits = THREAD_BITS & -WARP;
  int differs = (last >= fenced) & (((last ^ stamp) & THREAD_BITS) != 0);
  int other_is_better = (other >= fenced) & (((other ^ stamp) & warp_bits) != 0) &
                        (((last ^ stamp) & warp_bits) == 0);
  reads[1] = differs & !other_is_better ? last : other;
  reads[0] = stamp;
}

static void check_readers(Thread* t, u32 address, u32 access, const u64* reads) {
  for (int i = 0; i < 2; i++) {
    if (reads[i] >= time_stamp(block_of(t)->fenced))
      check_order(t, address, access, reads[i], READ);
  }
}

INLINE Line* line_at(Block* b, u32 address) {
  return &b->lines[(address & low_bits(REGION_SHIFT)) / 16];
}

INLINE Cell* cell_at(Block* b, u32 address) {
  return &b->cells[(address & low_bits(REGION_SHIFT)) >> b->launch->granule_shift];
}

static void track(Thread* t, u32 address, u32 access) {
  Block* b = block_of(t);
  u32 granule = 1 << b->launch->granule_shift, end = address + SIZE_OF(access);
  u64 stamp = stamp_of(t, access), fenced = time_stamp(b->fenced), started = time_stamp(b->started);
  if (access & WRITE) {
    check_readers(t, address, access, line_at(b, address)->reads);
    line_at(b, address)->quiet = 0;
  }
  for (Cell* cell = cell_at(b, address); address < end; cell++, address += granule) {
    if (!is_wanted(t, access, address & (SIZE_OF(access) - 1), granule)) continue;
    if (cell->write >= fenced) {
      check_order(t, address, access, cell->write, WRITE);
      if (access & STRONG) {
        if (!(cell->write & STRONG)) cell->displaced = cell->write;
        if (cell->displaced >= fenced) check_order(t, address, access, cell->displaced, WRITE);
      }
    } else if (UNLIKELY(cell->write < started) && access & READ &&
               b->launch->checks & CHECK_UNINITIALIZED) {
      suspect(t, address, access);
    }
    if (!(access & WRITE)) {
      note_reader(cell->reads, stamp, fenced);
      continue;
    }
    check_readers(t, address, access, cell->reads);
    cell->write = stamp;
  }
}

// Threads may also order their accesses by a fence, a strong write, a strong read and a fence.
// Which flag was used is not followed, nor which lane used it, so this errs towards "ordered".
static void signal_through(Thread* t, u32 access) {
  Block* b = block_of(t);
  Warp* warp = &b->warps[t->index / WARP];
  if (access & WRITE && t->fenced > warp->released) warp->released = t->fenced;
  if (access & READ) t->observed = b->clock;
}

void sim_fence(Thread* t) {
  Block* b = block_of(t);
  Warp* warp = &b->warps[t->index / WARP];
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  t->fenced = ++b->clock;
  if (t->observed > warp->acquired) warp->acquired = t->observed;
}

INLINE int in_bounds(const Launch* launch, u32 address, u32 size) {
  u32 region = (address >> REGION_SHIFT) - 1, offset = address & low_bits(REGION_SHIFT);
  return region < launch->region_count && offset >= launch->regions[region].begin &&
         offset + size <= launch->regions[region].end;
}

static __attribute__((noinline)) u8* reach_shared(Thread* t, u32 address, u32 access) {
  Block* b = block_of(t);
  u32 offset = address & low_bits(REGION_SHIFT);
  if (!in_bounds(b->launch, address, SIZE_OF(access)))
    fail(t, OUT_OF_BOUNDS, SHARED, address, access);
  if (offset & (SIZE_OF(access) - 1)) fail(t, MISALIGNED, SHARED, address, access);
  if (b->launch->checks & TRACKED) {
    track(t, address, access);
    if (access & STRONG) signal_through(t, access);
  }
  if (b->launch->counting) count_access(t, SHARED, 0, offset, access);
  return b->shared + offset;
}

// Nearly every access is a plain one to bytes last touched before a barrier. That case is kept
// free of calls; the rest, and every fault, goes to reach_shared.
u8* sim_shared(Thread* t, u64 address, u32 access) {
  Block* b = block_of(t);
  const Launch* launch = b->launch;
  u32 size = SIZE_OF(access), offset = address & low_bits(REGION_SHIFT);
  if (UNLIKELY((access & (STRONG | PARTIAL)) | (offset & (size - 1)) | launch->counting ||
               !in_bounds(launch, address, size))) {
    return reach_shared(t, address, access);
  }
  if (!(launch->checks & TRACKED)) return b->shared + offset;
  u64 stamp = stamp_of(t, access), fenced = time_stamp(b->fenced), started = time_stamp(b->started);
  Line* line = line_at(b, address);
  if (size == 16 && access & READ && line->quiet >= started) {
    note_reader(line->reads, stamp, fenced);
    return b->shared + offset;
  }
  Cell *cell = cell_at(b, address), *end = cell + (size >> launch->granule_shift);
  if (access & READ) {
    for (; cell < end && cell->write - started < fenced - started; cell++)
      note_reader(cell->reads, stamp, fenced);
    if (size == 16 && cell == end) line->quiet = stamp;
  } else if (line->reads[0] < fenced) {
    line->quiet = 0;
    for (; cell < end && cell->write < fenced && cell->reads[0] < fenced; cell++)
      cell->write = stamp;
  }
  return LIKELY(cell == end) ? b->shared + offset : reach_shared(t, address, access);
}

static Cell* restamp(Block* b, const Copy* copy, u64 stamp) {
  Cell* cell = cell_at(b, copy->address);
  for (u32 n = SIZE_OF(copy->access) >> b->launch->granule_shift; n; n--) cell++->write = stamp;
  return cell;
}

// The bytes land only when they are awaited, the latest moment that the hardware may choose.
void sim_copy_async(Thread* t, u64 to, u64 from, u32 present, u32 access) {
  Block* b = block_of(t);
  Copies* copies = &b->copies[t->index];
  u32 size = SIZE_OF(access), site = access >> SITE_SHIFT;
  if (present > size) fail(t, OUT_OF_BOUNDS, GLOBAL, from, ACCESS(site, READ, size));
  if (copies->count == copies->capacity) {
    copies->capacity = 2 * copies->capacity + 8;
    copies->pending = resize(copies->pending, copies->capacity * sizeof(Copy));
  }
  Copy copy = {.address = to, .access = access, .group = copies->group};
  if (present == size) {
    memcpy(copy.data, inline_global(t, from, ACCESS(site, READ, size)), size);
  } else if (present) {
    memcpy(copy.data, reach_global(t, from, ACCESS(site, READ, present), size), present);
  }
  sim_shared(t, to, access);
  u32 reach = restamp(b, &copy, stamp_of(t, access) | time_stamp(~0u) | STAMP_IN_FLIGHT) - b->cells;
  if (reach > b->copying) b->copying = reach;
  copies->pending[copies->count++] = copy;
}

void sim_commit_copies(Thread* t) { block_of(t)->copies[t->index].group++; }

void sim_await_copies(Thread* t, u32 groups_left) {
  Block* b = block_of(t);
  Copies* copies = &b->copies[t->index];
  u32 done = 0;
  for (; done < copies->count && copies->group - copies->pending[done].group > groups_left;
       done++) {
    const Copy* copy = &copies->pending[done];
    memcpy(b->shared + (copy->address & low_bits(REGION_SHIFT)), copy->data, SIZE_OF(copy->access));
    restamp(b, copy, stamp_of(t, copy->access));
  }
  if (!done) return;
  copies->count -= done;
  memmove(copies->pending, copies->pending + done, copies->count * sizeof(Copy));
}
