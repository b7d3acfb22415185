// Warp collectives: finds the groups of lanes that are complete, and gives each its results.
#include "engine.h"

enum { UNDEFINED_VALUE = 0x7fffdead };  // a NaN, to be noticed

INLINE void exchange(Block* b, Thread* lanes, u32 group, u32 mode) {
  EACH_BIT(lane, group) {
    Thread* t = &lanes[lane];
    s32 step = t->in[1] & 31, segment = t->in[2] >> 8 & 31;
    s32 first = lane & segment, bound = first | (t->in[2] & 31 & ~segment);
    s32 source = mode == SHUFFLE_UP     ? (s32)lane - step
                 : mode == SHUFFLE_DOWN ? (s32)lane + step
                 : mode == SHUFFLE_BFLY ? (s32)lane ^ step
                                        : first | (step & ~segment);
    u32 in_range = mode == SHUFFLE_UP ? source >= bound : source <= bound;
    if (!in_range) source = lane;
    t->out[0] = lanes[source].in[0];
    t->out[1] = in_range;
    if (UNLIKELY(!(group >> source & 1))) {
      if (b->launch->checks & CHECK_SHUFFLES) fail_waiting(t, ABSENT_LANE, &lanes[source]);
      t->out[0] = UNDEFINED_VALUE;
    }
  }
}

static void give(Thread* lanes, u32 group, u32 result) {
  EACH_BIT(lane, group) lanes[lane].out[0] = result;
}

static void vote(Thread* lanes, u32 group, u32 mode) {
  u32 ayes = 0;
  EACH_BIT(lane, group) ayes |= lanes[lane].in[0] << lane;
  const u32 results[] = {[VOTE_ALL] = ayes == group,
                         [VOTE_ANY] = ayes != 0,
                         [VOTE_UNI] = ayes == group || !ayes,
                         [VOTE_BALLOT] = ayes};
  give(lanes, group, results[mode]);
}

static void match(Thread* lanes, u32 group, u32 mode) {
  EACH_BIT(lane, group) {
    Thread* t = &lanes[lane];
    u32 same = 0;
    EACH_BIT(other, group) {
      same |= (u32)(lanes[other].in[0] == t->in[0] && lanes[other].in[1] == t->in[1]) << other;
    }
    t->out[1] = same == group;
    t->out[0] = mode == MATCH_ANY || same == group ? same : 0;
  }
}

static void reduce(Thread* lanes, u32 group, u32 variant) {
  u32 bias = variant & REDUCE_SIGNED ? 1u << 31 : 0, total = lanes[__builtin_ctz(group)].in[0];
  EACH_BIT(lane, group & (group - 1)) {
    u32 x = lanes[lane].in[0], less = (x ^ bias) < (total ^ bias);
    const u32 results[] = {[REDUCE_ADD] = total + x,        [REDUCE_MIN] = less ? x : total,
                           [REDUCE_MAX] = less ? total : x, [REDUCE_AND] = total & x,
                           [REDUCE_OR] = total | x,         [REDUCE_XOR] = total ^ x};
    total = results[variant & ~REDUCE_SIGNED];
  }
  give(lanes, group, total);
}

// Each lane of the group learns what any of them had done or learnt.
static void synchronize(Warp* warp, u32 group, u32 now) {
  if (group == warp->live) {
    warp->synced = now;
    return;
  }
  for (u32 other = 0; other < WARP; other++) {
    u32 time = group >> other & 1 ? now : 0;
    EACH_BIT(lane, group) {
      if (warp->lane_synced[lane][other] > time) time = warp->lane_synced[lane][other];
    }
    EACH_BIT(lane, group) warp->lane_synced[lane][other] = time;
  }
}

static void check_whole_warp(Thread* lanes, u32 group) {
  Thread* t = &lanes[__builtin_ctz(group)];
  for (u32 lane = 0; lane < WARP; lane++) {
    if (!(group >> lane & 1) || lanes[lane].resume != t->resume)
      fail_waiting(t, PARTIAL_WARP, &lanes[lane]);
  }
}

static void complete(Block* b, Warp* warp, Thread* lanes, u32 group, u32 wait) {
  u32 variant = wait >> 8;
  switch (wait & 0xff) {
    case SHUFFLE:
      if (variant == SHUFFLE_BFLY) {
        exchange(b, lanes, group, SHUFFLE_BFLY);  // specialized: reductions are made of these
      } else {
        exchange(b, lanes, group, variant);
      }
      break;
    case SYNC_WARP:
      synchronize(warp, group, b->clock + 1);
      break;
    case ACTIVE_MASK:
      return give(lanes, group, group);
    case VOTE:
      vote(lanes, group, variant);
      break;
    case MATCH:
      match(lanes, group, variant);
      break;
    case REDUCE:
      reduce(lanes, group, variant);
      break;
    case ELECT:
      give(lanes, group, __builtin_ctz(group));
      break;
    default:
      check_whole_warp(lanes, group);
      complete_matrix(lanes);
  }
  u32 now = ++b->clock;
  if (group == warp->live) {
    warp->met = now;
    return;
  }
  EACH_BIT(lane, group) warp->lane_met[lane] = now, warp->lane_met_mask[lane] = group;
}

void complete_collectives(Block* b, u32 index, int all_alike) {
  Warp* warp = &b->warps[index];
  Thread* lanes = lanes_of(b, index);
  for (u32 open = warp->gathering; open;) {
    Thread* t = &lanes[__builtin_ctz(open)];
    u32 wait = t->wait, mask = t->mask, group = all_alike ? open : 0;
    // activemask names no lanes: its mask is its own number, and it takes whoever is there.
    EACH_BIT(lane, open & ~group)
    group |= (u32)(lanes[lane].wait == wait && lanes[lane].mask == mask) << lane;
    open &= ~group;
    if (wait != ACTIVE_MASK) {
      if (group & ~mask) fail_waiting(&lanes[__builtin_ctz(group & ~mask)], NOT_IN_MASK, t);
      if (group != (mask & warp->live)) continue;
    }
    complete(b, warp, lanes, group, wait);
    warp->gathering &= ~group;
    warp->ready |= group;
  }
}
