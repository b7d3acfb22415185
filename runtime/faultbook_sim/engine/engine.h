// The engine's own state. Launch, Fault and Tally are mirrored in structures.py.
#pragma once

#include <setjmp.h>
#include <stddef.h>

#include "order.h"

enum { WARP = 32, MAX_THREADS = 1024, MAX_WARPS = 32, BARRIERS = 16, MAX_SHARED = 256 << 10 };
enum { CHECK_RACES = 1, CHECK_UNINITIALIZED = 2, CHECK_BARRIERS = 4, CHECK_SHUFFLES = 8 };
enum { CHECK_GLOBAL_RACES = 16 };
typedef enum { GLOBAL, SHARED, LOCAL, PARAM } Space;

// Each shared variable has a region of addresses to itself, so an overrun cannot reach the next.
enum { REGION_SHIFT = 20, MAX_REGIONS = 1 << (32 - REGION_SHIFT) };

#define EACH_BIT(bit, mask)                                                              \
  for (u32 rest_##bit = (mask), bit; rest_##bit && (bit = __builtin_ctz(rest_##bit), 1); \
       rest_##bit &= rest_##bit - 1)

typedef enum {
  NO_FAULT,
  OUT_OF_BOUNDS,
  MISALIGNED,
  UNINITIALIZED,
  RACE,
  COPY_IN_FLIGHT,
  BARRIER_SKIPPED,
  BARRIER_SPLIT,
  BAD_BARRIER,
  DEADLOCK,
  NOT_IN_MASK,
  ABSENT_LANE,
  PARTIAL_WARP,
  ASSERTION,
  TRAP,
  STOPPED,
  STACK_OVERFLOW,
  GLOBAL_RACE,
  STREAM_RACE,
  TOO_LONG,
} FaultKind;

typedef struct {
  u32 kind, space, access, block[3], thread;
  u32 other_thread, other_access;  // the other party of a race or a divergence
  u64 other_block, other_tick, address;
  char text[1024];
} Fault;

// What the warps' requests at one instruction to one allocation added up to.
typedef struct {
  u32 access, space;
  u64 allocation, requests, bytes, sectors, conflicts, worst_ways;
} Tally;

typedef struct {
  u64 address, size, context;
  u8* bytes;
  u8* written;  // a flag per byte from `settled` on; NULL for host memory, which is not tracked
  u64 settled;  // every byte before this has been written
  u32 position, tables_in_use;
  u64 (*tables[32])[2];  // stamps of accesses; see races.c
} Allocation;

typedef struct {
  u32 begin, end;
} Region;

typedef struct {
  u32 (*kernel)(Thread*, void* registers);
  const u8* params;
  const u64* symbols;
  const Region* regions;
  u64 context, seed;
  u32 grid[3], block[3];
  u32 param_size, register_size, local_size, dynamic_shared, total_shared, region_count, sites;
  u32 granule_shift;  // log2 of the kernel's narrowest shared access
  u32 checks, counting, shuffled, workers;
  Fault fault;
} Launch;

// The last accesses to a granule of shared memory; see shared.c.
typedef struct {
  u64 write, reads[2];
  u64 displaced;  // the plain write that atomic ones have followed
} Cell;

// Sixteen bytes of shared memory as a whole, which spares wide reads a visit to each granule.
typedef struct {
  u64 quiet;  // when all of it was found written before a barrier; any write clears this
  u64 reads[2];
} Line;

typedef struct {
  u8 data[16];
  u32 address, access, group;
} Copy;

typedef struct {
  Copy* pending;
  u32 count, capacity, group;
} Copies;

// Times are readings of Block.clock. An access stamped before such a time is ordered by it.
typedef struct {
  u32 live, ready, paused, gathering, at_barrier;  // lane masks
  u32 synced, met;              // the last __syncwarp, and the last collective, of all lanes
  u32 lane_synced[WARP][WARP];  // the same for parts of the warp
  u32 released, acquired;       // through fences and flags
  u32 lane_met[WARP], lane_met_mask[WARP];
  u32 warp_synced[MAX_WARPS];  // the last named barrier shared with another warp
} Warp;

typedef struct {
  u32 arrived, waiting;  // warp masks
  u32 expected;          // threads, or 0 for the whole block
  u32 times[MAX_WARPS];  // of arrival
} Barrier;

// A plain store over the bytes of another, with no order between them. It races if it changes them.
typedef struct {
  u32 mask, access;
  const u8* bytes;
  u64 address, earlier[32];
  u8 old[32];
} Rewrite;

// See order.c. Each kind but the last is two: of block scope, and of device scope.
enum { RELEASED = 0, RELEASED_SEQUENTIALLY = 2, OBSERVED = 4, ACQUIRED = 6, EVENT_KINDS };
typedef struct Event Event;
typedef struct Past Past;

typedef struct {
  Past* common;        // of the events before `folded`
  u32 folded, recent;  // a barrier's time, and the warps with events since then
  const Event* latest[MAX_THREADS];
} Events;

typedef struct Counters Counters;

// One worker's running block. The buffers are kept from launch to launch.
typedef struct {
  Place place;
  const Launch* launch;
  u32 thread_count, warp_count, live_warps, barriers_in_use;
  u32 clock, started, fenced;  // now, the block's start, its last full barrier
  u32 copying;                 // how many cells cp.async has reached
  u32 run_tick, run_clock;     // where its present run of ticks began; see races.c
  u32 manner;                  // of the strong access under way
  u64 index, random;
  u8 *registers, *locals;
  Counters* counters;
  Fault fault, suspected;  // see suspect in report.c
  u32 grace;
  jmp_buf escape;
  Rewrite rewrite;
  Events events[EVENT_KINDS];
  Barrier barriers[BARRIERS];
  Thread threads[MAX_THREADS];
  Warp warps[MAX_WARPS];
  Copies copies[MAX_THREADS];
  _Alignas(16) u8 shared[MAX_SHARED];
  Cell cells[MAX_SHARED];
  Line lines[MAX_SHARED / 16];
} Block;

INLINE Block* block_of(const Thread* t) { return (Block*)t->place; }
INLINE Thread* lanes_of(Block* b, u32 warp) { return &b->threads[warp * WARP]; }

INLINE int is_wanted(const Thread* t, u32 access, u32 first_byte, u32 count) {
  return !(access & PARTIAL) || t->wanted >> first_byte & low_bits(count);
}

INLINE u64 next_random(u64* state) {
  u64 x = *state += 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

#define FAULT __attribute__((noreturn, cold))

// heap.c
void* demand(void* memory);
void* resize(void* memory, size_t size);

// report.c
FAULT void fail(Thread* t, FaultKind kind, Space space, u64 address, u32 access);
FAULT void fail_waiting(Thread* t, FaultKind kind, const Thread* other);
void suspect(Thread* t, u32 address, u32 access);
void confirm_suspicion(Block* b);

// block.c
void prepare_block(Block* b, const Launch* launch);
int run_block(Block* b, u64 index);

// pool.c
void let_others_run(void);

// barrier.c
void arrive(Block* b, u32 warp);
void release_barriers(Block* b);

// warp.c, matrix.c
void complete_collectives(Block* b, u32 warp, int all_alike);
void complete_matrix(Thread* lanes);

// memory.c
void* map_zeros(u64 size);
void forget_all_accesses(void);
void open_windows(const Launch* launch);
u8* reach_global(Thread* t, u64 address, u32 access, u32 alignment);

// races.c
void track_global(Thread* t, Allocation* a, u64 offset, u32 access);
void settle_rewrite(Thread* t);
void forget_accesses(Allocation* a);

// order.c
// What `other` did before the time returned is ordered before what `thread` does now.
u32 ordered_until(const Block* b, u32 thread, u32 other, u32 other_kind);
int happened_before(const Thread* t, u64 block, u32 thread, u32 time, u32 kind);
void pass_through_flag(Thread* t, u64 address, u32 access);
void reset_order(Block* b);
void forget_order(void);

// shared.c
void reset_shared(Block* b);

// counters.c
void start_counting(Block* b);
void count_access(Thread* t, Space space, u64 allocation, u64 address, u32 access);
void close_requests(Block* b);
u64 collect_tallies(const Block* b, Tally* tallies);
