// Block-wide and named barriers. A thread's operands are the barrier, a thread count and a vote.
#include "engine.h"

INLINE u32 kind_of(const Thread* t) { return t->wait >> 8 & ~BARRIER_ALIGNED; }
INLINE Thread* first_live(Block* b, u32 warp) {
  return &lanes_of(b, warp)[__builtin_ctz(b->warps[warp].live)];
}

static void check_same_barrier(Block* b, Thread* t, const Thread* other) {
  int aligned = t->wait >> 8 & BARRIER_ALIGNED && b->launch->checks & CHECK_BARRIERS;
  if (t->in[0] != other->in[0] || (aligned && t->resume != other->resume)) {
    fail_waiting(t, BARRIER_SPLIT, other);
  }
}

// __syncthreads must be reached by every thread of the block, at the same instruction.
static void check_whole_block(Block* b) {
  Thread* t = first_live(b, __builtin_ctz(b->live_warps));
  for (u32 warp = 0; warp < b->warp_count; warp++) {
    u32 gone = low_bits(b->thread_count - warp * WARP) & ~b->warps[warp].live;
    if (gone) fail_waiting(t, BARRIER_SKIPPED, &lanes_of(b, warp)[__builtin_ctz(gone)]);
    check_same_barrier(b, t, lanes_of(b, warp));
  }
}

static void count_votes(Block* b, u32 warps, u32 kind) {
  u32 ayes = 0, voters = 0;
  EACH_BIT(warp, warps) {
    EACH_BIT(lane, b->warps[warp].live) ayes += lanes_of(b, warp)[lane].in[2], voters++;
  }
  u32 result = kind == BARRIER_POPC ? ayes : kind == BARRIER_AND ? ayes == voters : ayes != 0;
  EACH_BIT(warp, warps) {
    EACH_BIT(lane, b->warps[warp].live) lanes_of(b, warp)[lane].out[0] = result;
  }
}

// The waiting warps learn all that the arriving ones had done, or had learnt, on arrival.
static void order_warps(Block* b, const Barrier* barrier) {
  if (barrier->waiting == b->live_warps) {
    confirm_suspicion(b);
    b->fenced = ++b->clock;
    return;
  }
  EACH_BIT(warp, barrier->waiting) {
    u32* known = b->warps[warp].warp_synced;
    EACH_BIT(other, barrier->arrived) {
      for (u32 third = 0; third < b->warp_count; third++) {
        u32 time = third == other ? barrier->times[other] : b->warps[other].warp_synced[third];
        if (time > known[third]) known[third] = time;
      }
    }
  }
}

static void resume(Warp* warp) {
  warp->ready = warp->live;
  warp->at_barrier = 0;
}

static void release_if_full(Block* b, Barrier* barrier) {
  int full = barrier->expected
                 ? (u32)__builtin_popcount(barrier->arrived) * WARP >= barrier->expected
                 : !(b->live_warps & ~barrier->arrived);
  if (!full) return;
  if (barrier->waiting) {
    if (!barrier->expected && b->launch->checks & CHECK_BARRIERS) check_whole_block(b);
    u32 kind = kind_of(first_live(b, __builtin_ctz(barrier->waiting)));
    if (kind != BARRIER_SYNC) count_votes(b, barrier->waiting, kind);
    order_warps(b, barrier);
    EACH_BIT(warp, barrier->waiting) resume(&b->warps[warp]);
  }
  b->barriers_in_use &= ~(1u << (barrier - b->barriers));
  barrier->arrived = barrier->waiting = 0;
}

void release_barriers(Block* b) {
  EACH_BIT(id, b->barriers_in_use) release_if_full(b, &b->barriers[id]);
}

// Called once every live lane of the warp waits at a barrier.
void arrive(Block* b, u32 index) {
  Warp* warp = &b->warps[index];
  Thread* t = first_live(b, index);
  EACH_BIT(lane, warp->live) check_same_barrier(b, t, &lanes_of(b, index)[lane]);
  u32 id = t->in[0], expected = t->in[1];
  if (id >= BARRIERS || expected % WARP) fail_waiting(t, BAD_BARRIER, t);
  Barrier* barrier = &b->barriers[id];
  if (!(b->barriers_in_use >> id & 1)) {
    barrier->arrived = barrier->waiting = 0;
    barrier->expected = expected;
    b->barriers_in_use |= 1u << id;
  }
  if (barrier->expected != expected) fail_waiting(t, BAD_BARRIER, t);
  barrier->arrived |= 1u << index;
  barrier->times[index] = warp->synced = ++b->clock;
  if (kind_of(t) == BARRIER_ARRIVE) {
    resume(warp);
  } else {
    barrier->waiting |= 1u << index;
  }
  release_if_full(b, barrier);
}
