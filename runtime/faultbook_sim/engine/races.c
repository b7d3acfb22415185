// Races in global memory.
//
// An allocation has a table for each kind and width of access that it has seen. An access stamps
// one cell of its own table, and is checked against the cells that it overlaps in the others. A
// stamp holds a tick, the instruction and the thread. Ticks run on from launch to launch, so a tick
// names the launch or copy, and within the running launch the block and the time.
#include <string.h>
#include <sys/mman.h>

#include "engine.h"

enum { THREAD_BITS = 0x3ff, STAMP_BLOCK_SCOPE = 0x800 };
enum { WIDEST_SHIFT = 4, WRITING = 8, STRONGLY = 16 };  // a table's number is a shift plus these
#define WRITE_TABLES 0xff00ff00u

// A block takes ticks a run at a time.
enum { RUN = 64 };
typedef struct {
  u64 block;
  u32 clock;
} Run;

static u64 origin;                      // what a stamp's tick counts from
static u64 first_tick, next_tick;       // of the present launch or copy
static Run* runs;                       // from first_tick on
static u64 run_capacity, oldest_stamp;  // no stamp before this one can race
static const u64* rivals;
static u32 rival_edges;

INLINE u64 table_size(const Allocation* a, u32 table) {
  return ((a->size >> table % WRITING) + 1) * sizeof **a->tables;
}

void forget_accesses(Allocation* a) {
  EACH_BIT(table, a->tables_in_use) munmap(a->tables[table], table_size(a, table));
  a->tables_in_use = 0;
}

// Begins a launch or a copy, and returns its first tick. `edges` holds, in order, the first tick
// and the end of each earlier one that nothing orders before it.
EXPORT u64 sim_begin_work(const u64* edges, u32 count) {
  if (next_tick >> 31) {
    forget_all_accesses();
    origin += next_tick;
    next_tick = 0;
  }
  forget_order();
  first_tick = next_tick += RUN;
  rivals = edges, rival_edges = count;
  oldest_stamp = (!count ? first_tick : edges[0] > origin ? edges[0] - origin : 1) << 32;
  return origin + first_tick;
}

EXPORT u64 sim_end_work(void) { return origin + next_tick + 1; }

static int is_rival(u64 tick) {
  u32 low = 0, high = rival_edges;
  while (low < high) {
    u32 middle = (low + high) / 2;
    if (rivals[middle] <= origin + tick) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low % 2;
}

static __attribute__((noinline)) void take_run(Thread* t, u32 access) {
  Block* b = block_of(t);
  u64 index = (next_tick - first_tick) / RUN;
  if ((next_tick + RUN) >> 32) fail(t, TOO_LONG, GLOBAL, 0, access);
  if (index == run_capacity) runs = resize(runs, (run_capacity = 2 * index + 64) * sizeof *runs);
  runs[index] = (Run){b->index, b->clock};
  b->run_tick = next_tick, b->run_clock = b->clock;
  next_tick += RUN;
}

INLINE u64 stamp_of(Thread* t, u32 access) {
  Block* b = block_of(t);
  if (UNLIKELY(!b->run_tick || b->clock - b->run_clock >= RUN)) take_run(t, access);
  u32 scope = access & STRONG && !(b->manner & DEVICE_SCOPE) ? STAMP_BLOCK_SCOPE : 0;
  return (u64)(b->run_tick + b->clock - b->run_clock) << 32 |
         (access & (~0u << SITE_SHIFT | STRONG)) | scope | t->index;
}

INLINE const Run* run_of(u64 stamp) { return &runs[((stamp >> 32) - first_tick) / RUN]; }
INLINE u32 time_of(u64 stamp) { return run_of(stamp)->clock + (stamp >> 32) % RUN; }

// `t` is NULL for a copy.
typedef enum { ORDERED, SAME_WARP, SAME_BLOCK, SAME_LAUNCH, OTHER_WORK } Distance;
INLINE Distance distance(const Thread* t, u64 stamp) {
  if (stamp < oldest_stamp) return ORDERED;
  if (stamp >> 32 < first_tick) return is_rival(stamp >> 32) ? OTHER_WORK : ORDERED;
  if (!t) return ORDERED;
  const Block* b = block_of(t);
  u32 thread = stamp & THREAD_BITS;
  if (run_of(stamp)->block != b->index) return SAME_LAUNCH;
  if (thread == t->index || time_of(stamp) < b->fenced) return ORDERED;
  return thread / WARP == t->index / WARP ? SAME_WARP : SAME_BLOCK;
}

static int races(const Thread* t, u64 stamp, u64 earlier, u32 earlier_kind) {
  Distance apart = distance(t, earlier);
  if (apart == ORDERED) return 0;
  if (stamp & earlier & STRONG && (apart < SAME_LAUNCH || !((stamp | earlier) & STAMP_BLOCK_SCOPE)))
    return 0;
  return apart == OTHER_WORK || !happened_before(t, run_of(earlier)->block, earlier & THREAD_BITS,
                                                 time_of(earlier), earlier_kind);
}

static FaultKind blame(Fault* fault, u64 address, u64 earlier, u32 earlier_kind) {
  fault->address = address;
  fault->other_thread = earlier & THREAD_BITS;
  fault->other_access = ACCESS((u32)earlier >> SITE_SHIFT, earlier_kind, 0);
  fault->other_tick = origin + (earlier >> 32);
  if (earlier >> 32 < first_tick) return STREAM_RACE;
  fault->other_block = run_of(earlier)->block;
  return GLOBAL_RACE;
}

// Plain stores of the same value are common and harmless. The new value is not known yet, so the
// verdict waits for settle_rewrite.
static void defer(Block* b, Allocation* a, u64 begin, u64 end, u64 earlier) {
  Rewrite* rewrite = &b->rewrite;
  for (u64 offset = begin; offset < end; offset++) {
    u32 i = offset % sizeof rewrite->old;
    rewrite->bytes = a->bytes + offset - i, rewrite->address = a->address + offset - i;
    rewrite->old[i] = a->bytes[offset], rewrite->earlier[i] = earlier;
    rewrite->mask |= 1u << i;
  }
}

void settle_rewrite(Thread* t) {
  Block* b = block_of(t);
  Rewrite* rewrite = &b->rewrite;
  EACH_BIT(i, rewrite->mask) {
    if (rewrite->bytes[i] == rewrite->old[i]) continue;
    u64 address = rewrite->address + (i & -SIZE_OF(rewrite->access));
    fail(t, blame(&b->fault, address, rewrite->earlier[i], WRITE), GLOBAL, address,
         rewrite->access);
  }
  rewrite->mask = 0;
}

static __attribute__((noinline)) FaultKind check(Thread* t, Fault* fault, Allocation* a, u64 offset,
                                                 u32 size, u32 access, u64 stamp, u32 tables) {
  EACH_BIT(table, tables) {
    u32 shift = table % WRITING, kind = table & WRITING ? WRITE : READ;
    for (u64 cell = offset >> shift; cell << shift < offset + size; cell++) {
      for (u32 slot = 0; slot < 2; slot++) {
        u64 earlier = a->tables[table][cell][slot];
        if (earlier < oldest_stamp || !races(t, stamp, earlier, kind)) continue;
        u64 begin = cell << shift > offset ? cell << shift : offset;
        int plain_stores = access & kind & WRITE && !((stamp | earlier) & STRONG);
        if (!plain_stores || !t || !((u32)earlier >> SITE_SHIFT)) {
          return blame(fault, a->address + begin, earlier, kind);
        }
        block_of(t)->rewrite.access = access;
        defer(block_of(t), a, begin, begin + (size >> shift ? 1 << shift : size), earlier);
      }
    }
  }
  return NO_FAULT;
}

// A cell keeps the newest access and the farthest other one: what is ordered after both is very
// nearly always ordered after all.
INLINE FaultKind touch(Thread* t, Fault* fault, Allocation* a, u64 offset, u32 shift, u32 access,
                       u64 stamp) {
  u32 tables = a->tables_in_use & (access & WRITE ? ~0u : WRITE_TABLES);
  FaultKind found = tables ? check(t, fault, a, offset, 1 << shift, access, stamp, tables) : 0;
  u32 table = shift + (access & WRITE ? WRITING : 0) + (access & STRONG ? STRONGLY : 0);
  if (UNLIKELY(!(a->tables_in_use >> table & 1))) {
    a->tables[table] = demand(map_zeros(table_size(a, table)));
    a->tables_in_use |= 1u << table;
  }
  u64* cell = a->tables[table][offset >> shift];
  if (cell[0] >= oldest_stamp && distance(t, cell[0]) >= distance(t, cell[1])) cell[1] = cell[0];
  cell[0] = stamp;
  return found;
}

static FaultKind touch_range(Thread* t, Fault* fault, Allocation* a, u64 offset, u64 size,
                             u32 access, u64 stamp) {
  for (u64 end = offset + size, shift; offset < end; offset += 1 << shift) {
    shift = __builtin_ctzll(offset | 1 << WIDEST_SHIFT);
    while (offset + (1 << shift) > end) shift--;
    FaultKind found = touch(t, fault, a, offset, shift, access, stamp);
    if (found) return found;
  }
  return NO_FAULT;
}

void track_global(Thread* t, Allocation* a, u64 offset, u32 access) {
  Block* b = block_of(t);
  if (UNLIKELY(b->rewrite.mask)) settle_rewrite(t);
  u64 stamp = stamp_of(t, access);
  u32 size = SIZE_OF(access);
  FaultKind found = NO_FAULT;
  if (LIKELY(!(access & PARTIAL) && size <= 1 << WIDEST_SHIFT && !((size | offset) & (size - 1)))) {
    found = touch(t, &b->fault, a, offset, __builtin_ctz(size), access, stamp);
  } else {
    for (u64 rest = access & PARTIAL ? t->wanted : low_bits(size); rest && !found;) {
      u32 first = __builtin_ctzll(rest), count = __builtin_ctzll(~(rest >> first));
      found = touch_range(t, &b->fault, a, offset + first, count, access, stamp);
      rest &= ~(u64)0 << (first + count);
    }
  }
  if (UNLIKELY(found)) fail(t, found, GLOBAL, b->fault.address, access);
  if (access & STRONG) pass_through_flag(t, a->address + offset, access);
}

// One side of a copy or fill. Returns whether it races, and if so fills in the fault.
EXPORT int sim_track_copy(Allocation* a, u64 offset, u64 size, u32 access, Fault* fault) {
  return touch_range(NULL, fault, a, offset, size, access, first_tick << 32) != NO_FAULT;
}
