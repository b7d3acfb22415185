// What a translated kernel sees of the engine.
//
// A kernel is a function that runs one thread until it must wait for others. It then stores its
// operands and a resume point in the Thread and returns what it waits for.
#pragma once

#include "numeric.h"

// The top bits of an address are a slot: an allocation, or a window on another state space.
// Host addresses, which reach pinned memory, fall in the slots below SHARED_SLOT.
enum { SLOT_SHIFT = 44, SLOTS = 1 << (64 - SLOT_SHIFT) };
enum { SHARED_SLOT = 16, LOCAL_SLOT = 18, PARAM_SLOT = 20, FIRST_SLOT = 32 };
#define SLOT_BASE(slot) ((u64)(slot) << SLOT_SHIFT)

// An access is one word: the instruction's number, these flags and the size in bytes.
// STRONG marks atomic and volatile accesses, which may overlap each other without a race.
// PARTIAL marks a load that the compiler widened: only the bytes in Thread.wanted are used.
enum { READ = 0x100, WRITE = 0x200, STRONG = 0x400, PARTIAL = 0x800, SITE_SHIFT = 12 };
#define ACCESS(site, flags, size) ((u32)(site) << SITE_SHIFT | (flags) | (size))
#define SIZE_OF(access) ((access) & 0xff)

// What a thread waits for is one word too: a Wait in the low byte, and its variant above.
typedef enum {
  EXITED,
  PAUSED,
  BARRIER,
  SYNC_WARP,
  ACTIVE_MASK,
  SHUFFLE,
  VOTE,
  MATCH,
  REDUCE,
  ELECT,
  LOAD_MATRIX,
  STORE_MATRIX,
  MOVE_MATRIX,
  MULTIPLY_MATRIX,
} Wait;
#define WAIT(wait, variant) ((wait) | (variant) << 8)
enum { BARRIER_SYNC, BARRIER_ARRIVE, BARRIER_POPC, BARRIER_AND, BARRIER_OR, BARRIER_ALIGNED = 8 };
enum { SHUFFLE_UP, SHUFFLE_DOWN, SHUFFLE_BFLY, SHUFFLE_IDX };
enum { VOTE_ALL, VOTE_ANY, VOTE_UNI, VOTE_BALLOT };
enum { MATCH_ANY, MATCH_ALL };
enum { REDUCE_ADD, REDUCE_MIN, REDUCE_MAX, REDUCE_AND, REDUCE_OR, REDUCE_XOR, REDUCE_SIGNED = 8 };
enum { MATRIX_TRANSPOSED = 8 };  // beside the number of matrices
// A and B are Formats; the counts are of registers.
#define MMA(a, b, a_count, b_count, half_c, half_d, saturating)                          \
  ((a) | (b) << 4 | (a_count) << 8 | (b_count) << 12 | (half_c) << 16 | (half_d) << 17 | \
   (saturating) << 18)

// The part of a running block that kernels read.
typedef struct {
  u32 ctaid[3], ntid[3], nctaid[3];
  u32 dynamic_shared, total_shared, local_size, param_size;
  const u8* params;
  const u64* symbols;  // addresses of the module's variables
  volatile u32 stop;   // polled in loops
} Place;

typedef struct {
  u32 wait, resume;  // `resume` is the waiting instruction's number
  u32 mask;          // the lanes that a warp collective names
  u32 in[10], out[4];
  u32 tid[3], index;
  u32 wanted;
  u32 frame;             // where in `local` the running function's frame begins
  u32 fenced, observed;  // the times of its last fence, and last strong read of shared memory
  const Place* place;
  u8* local;
} Thread;

// An access that ends at or before `end` needs no check beyond alignment. Everything else, and
// everything while counting, takes the engine's slow path.
typedef struct {
  u64 end, to_host;
} Window;
EXPORT extern Window sim_windows[SLOTS];

// Each returns where the bytes are, or faults and does not return.
EXPORT u8* sim_global(Thread* t, u64 address, u32 access);
EXPORT u8* sim_shared(Thread* t, u64 address, u32 access);
EXPORT u8* sim_local(Thread* t, u64 address, u32 access);
EXPORT u8* sim_param(Thread* t, u64 address, u32 access);
EXPORT u8* sim_generic(Thread* t, u64 address, u32 access);

// The prefetch is for the lanes that follow, whose order defeats the processor's own guess.
#define WINDOWED(space)                                              \
  INLINE u8* inline_##space(Thread* t, u64 address, u32 access) {    \
    const Window* window = &sim_windows[address >> SLOT_SHIFT];      \
    u32 last = SIZE_OF(access) - 1;                                  \
    if (LIKELY(!(address & last) && address + last < window->end)) { \
      u8* bytes = (u8*)(address + window->to_host);                  \
      if (last >= 15) __builtin_prefetch(bytes + 256);               \
      return bytes;                                                  \
    }                                                                \
    return sim_##space(t, address, access);                          \
  }
WINDOWED(global)
WINDOWED(generic)

INLINE u8* inline_param(Thread* t, u64 address, u32 access) {
  u32 last = SIZE_OF(access) - 1;
  if (LIKELY(access & READ && !(address & last) && address + last < t->place->param_size)) {
    return (u8*)t->place->params + address;
  }
  return sim_param(t, address, access);
}

#define SWAP_IF_SEEN(p, seen, next) \
  __atomic_compare_exchange_n(p, seen, next, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)

INLINE u32 in_window(u64 address, u32 slot) { return address >> SLOT_SHIFT == slot; }

INLINE u32 is_global(u64 address) {
  return address < SLOT_BASE(SHARED_SLOT) || address >= SLOT_BASE(FIRST_SLOT);
}

EXPORT void sim_copy_async(Thread* t, u64 to, u64 from, u32 present, u32 access);
EXPORT void sim_commit_copies(Thread* t);
EXPORT void sim_await_copies(Thread* t, u32 groups_left);

EXPORT void sim_fence(Thread* t);

EXPORT void sim_mbarrier_init(Thread* t, u32 site, u64 address, u32 count);
EXPORT u64 sim_mbarrier_arrive(Thread* t, u32 site, u64 address, u32 count, s32 bytes, u32 drop);
EXPORT u32 sim_mbarrier_test(Thread* t, u32 site, u64 address, u32 parity);
EXPORT void sim_copy_bulk(Thread* t, u32 site, u64 to, u64 from, u32 size);

EXPORT u32 sim_printf(Thread* t, u32 site, u64 format, u64 arguments);
EXPORT u64 sim_nanoseconds(void);
EXPORT void sim_assert(Thread* t, u32 site, u64 text, u64 file, u32 line) __attribute__((noreturn));
EXPORT void sim_trap(Thread* t, u32 site) __attribute__((noreturn, cold));
EXPORT void sim_overflow(Thread* t, u32 site) __attribute__((noreturn, cold));
EXPORT void sim_misaligned(Thread* t, u32 site, u64 matrix, u64 pitch)
    __attribute__((noreturn, cold));
EXPORT void sim_stopped(Thread* t, u32 site) __attribute__((cold));
