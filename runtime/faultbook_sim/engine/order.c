// Happens-before within a launch, by the PTX memory model.
//
// Barriers order the threads of a block, which readings of its clock express. Beyond that, order
// takes a fence, a strong write, a strong read that sees it, and a fence, each of a scope that
// holds both threads. What those hand on is a Past: a set of accesses, kept as a graph of unions.
#include <stdlib.h>
#include <string.h>

#include "engine.h"

// The times before which a thread is ordered after each warp, and each lane of its own warp.
typedef struct {
  u32 warps[MAX_WARPS], lanes[WARP], lane_reads;
} Horizon;

// The union of two others or, with a horizon, what came before one fence in its own block.
struct Past {
  Past *left, *right;
  Past* next;  // in its bucket
  const Horizon* horizon;
  u64 block, visited;
  u32 thread, time;
};

// What a thread had released, observed or acquired by some time.
struct Event {
  const Event* earlier;
  Past* past;
  u32 time;
};

// What the writes to an address have released to one block, or to all.
typedef struct Flag {
  struct Flag* next;
  u64 address, block;
  Past* past;
} Flag;

#define ALL_BLOCKS (~(u64)0)
enum { BUCKETS = 1 << 12, PAGE_WORDS = 1 << 16 };

// One block runs at a time while global races are checked, so this needs no lock.
static struct {
  u64* page;  // begins with the address of the page before
  u32 used;
  u64 searches;
  const Horizon* horizon;  // the last one made
  Flag* flags[BUCKETS];
  Past* unions[BUCKETS];  // so that a loop does not make the same ones again
} state;
static Past** stack;
static u64 stack_size;

void forget_order(void) {
  if (!state.page) return;
  for (u64 *page = state.page, *before; page; page = before) {
    before = (u64*)page[0];
    free(page);
  }
  memset(&state, 0, sizeof state);
}

// Copies a value to where it lasts until the launch ends.
#define KEEP(...) keep(&(__VA_ARGS__), sizeof(__VA_ARGS__))
static void* keep(const void* value, u32 size) {
  u32 words = (size + 7) / 8;
  if (!state.page || state.used + words > PAGE_WORDS) {
    u64* page = resize(NULL, PAGE_WORDS * 8);
    page[0] = (u64)state.page;
    state.page = page, state.used = 1;
  }
  state.used += words;
  return memcpy(state.page + state.used - words, value, size);
}

INLINE u32 later(u32 a, u32 b) { return a > b ? a : b; }

u32 ordered_until(const Block* b, u32 thread, u32 other, u32 other_kind) {
  const Warp* warp = &b->warps[thread / WARP];
  u32 lane = thread % WARP, released = b->warps[other / WARP].released;
  u32 time = later(b->fenced, released < warp->acquired ? released : warp->acquired);
  if (other / WARP != thread / WARP) return later(time, warp->warp_synced[other / WARP]);
  time = later(time, later(warp->synced, warp->lane_synced[lane][other % WARP]));
  if (other_kind != READ) return time;
  // A shuffle or a vote does not publish writes, but reads before it have had their values.
  u32 met = warp->lane_met_mask[lane] >> other % WARP & 1 ? warp->lane_met[lane] : 0;
  return later(time, later(warp->met, met));
}

INLINE u32 bucket(u64 a, u64 b) {
  u64 seed = a * 31 + b;
  return next_random(&seed) % BUCKETS;
}

static Past* unite(Past* a, Past* b) {
  if (!a || !b) return a ? a : b;
  if (a == b || a->right == b) return a;
  Past **first = &state.unions[bucket((u64)a, (u64)b)], *made = *first;
  for (u32 tries = 0; made && tries < 16; made = made->next, tries++) {
    if (made->left == a && made->right == b) return made;
  }
  return *first = KEEP((Past){a, b, *first, .block = a->block == b->block ? a->block : ALL_BLOCKS});
}

static void add_event(Thread* t, u32 kind, Past* past) {
  Block* b = block_of(t);
  Events* events = &b->events[kind];
  const Event* last = events->latest[t->index];
  past = unite(last ? last->past : NULL, past);
  if (!past || (last && last->past == past)) return;
  events->latest[t->index] = KEEP((Event){last, past, b->clock});
  events->recent |= 1u << t->index / WARP;
}

static Past* own(const Thread* t, u32 kind) {
  const Event* event = block_of(t)->events[kind].latest[t->index];
  return event ? event->past : NULL;
}

#define EACH_RECENT(thread, events) \
  EACH_BIT(warp, (events)->recent) for (u32 thread = warp * WARP; thread / WARP == warp; thread++)

INLINE const Event* last_before(const Event* event, u32 time) {
  while (event && event->time >= time) event = event->earlier;
  return event;
}

// What came before a barrier of the whole block is the same for every thread, so it is united once.
static void fold(Events* events, u32 barrier) {
  u32 recent = 0;
  EACH_RECENT(thread, events) {
    const Event* event = last_before(events->latest[thread], barrier);
    if (event) events->common = unite(events->common, event->past);
    if (event != events->latest[thread]) recent |= 1u << warp;
  }
  events->recent = recent, events->folded = barrier;
}

// The thread's own events of a kind, and those that barriers have ordered before it.
static Past* inherited(const Thread* t, u32 kind) {
  Block* b = block_of(t);
  Events* events = &b->events[kind];
  if (events->recent && events->folded != b->fenced) fold(events, b->fenced);
  Past* past = events->common;
  EACH_RECENT(other, events) {
    const Event* event = events->latest[other];
    if (!event) continue;
    if (other != t->index) event = last_before(event, ordered_until(b, t->index, other, WRITE));
    if (event && event->time >= b->fenced) past = unite(past, event->past);
  }
  return past;
}

void reset_order(Block* b) {
  for (Events* events = b->events; events < b->events + EVENT_KINDS; events++) {
    if (events->recent || events->common) memset(events, 0, sizeof *events);
  }
}

static Past* before_now(const Thread* t) {
  const Block* b = block_of(t);
  Horizon horizon = {.lane_reads = b->warps[t->index / WARP].met};
  for (u32 i = 0; i < b->warp_count; i++) {
    if (i != t->index / WARP) horizon.warps[i] = ordered_until(b, t->index, i * WARP, WRITE);
  }
  for (u32 i = 0; i < WARP; i++) {
    horizon.lanes[i] = ordered_until(b, t->index, (t->index & -WARP) + i, WRITE);
  }
  if (!state.horizon || memcmp(state.horizon, &horizon, sizeof horizon)) {
    state.horizon = KEEP(horizon);
  }
  Past fence = {.horizon = state.horizon, .block = b->index, .thread = t->index, .time = b->clock};
  return unite(inherited(t, ACQUIRED), KEEP(fence));
}

// A fence and its flag are the same thread's. Sequential fences are ordered among themselves too,
// so for them a barrier may lie between the two.
void sim_order(Thread* t, u32 manner) {
  sim_fence(t);
  if (!(block_of(t)->launch->checks & CHECK_GLOBAL_RACES)) return;
  for (u32 scope = 0; manner & ACQUIRES && scope <= (manner & DEVICE_SCOPE); scope++) {
    add_event(t, ACQUIRED, (manner & SEQUENTIAL ? inherited : own)(t, OBSERVED + scope));
  }
  if (!(manner & RELEASES)) return;
  Past* past = before_now(t);
  for (u32 scope = 0; scope <= (manner & DEVICE_SCOPE); scope++) {
    add_event(t, (manner & SEQUENTIAL ? RELEASED_SEQUENTIALLY : RELEASED) + scope, past);
  }
}

void sim_strong(Thread* t, u32 manner) { block_of(t)->manner = manner; }

void pass_through_flag(Thread* t, u64 address, u32 access) {
  const Block* b = block_of(t);
  for (u32 scope = 0; scope <= (b->manner & DEVICE_SCOPE); scope++) {
    u64 block = scope ? ALL_BLOCKS : b->index;
    Flag **first = &state.flags[bucket(address, block)], *flag = *first;
    while (flag && (flag->address != address || flag->block != block)) flag = flag->next;
    if (flag && b->manner & OBSERVES) add_event(t, OBSERVED + scope, flag->past);
    if (!(access & WRITE)) continue;
    Past* past = unite(inherited(t, RELEASED_SEQUENTIALLY + scope), own(t, RELEASED + scope));
    if (flag) {
      flag->past = unite(b->manner & UPDATES ? flag->past : NULL, past);
    } else if (past) {
      *first = KEEP((Flag){*first, address, block, past});
    }
  }
}

static int precedes_fence(const Past* fence, u32 thread, u32 time, u32 kind) {
  const Horizon* horizon = fence->horizon;
  if (thread == fence->thread) return time < fence->time;
  if (thread / WARP != fence->thread / WARP) return time < horizon->warps[thread / WARP];
  return time < horizon->lanes[thread % WARP] || (kind == READ && time < horizon->lane_reads);
}

int happened_before(const Thread* t, u64 block, u32 thread, u32 time, u32 kind) {
  const Block* b = block_of(t);
  if (block == b->index && time < ordered_until(b, t->index, thread, kind)) return 1;
  u64 depth = 0, search = ++state.searches;
  for (Past* past = inherited(t, ACQUIRED); past; past = depth ? stack[--depth] : NULL) {
    if (past->visited == search || (past->block != block && past->block != ALL_BLOCKS)) continue;
    past->visited = search;
    if (past->horizon) {
      if (precedes_fence(past, thread, time, kind)) return 1;
      continue;
    }
    if (depth + 2 > stack_size)
      stack = resize(stack, (stack_size = 2 * depth + 64) * sizeof *stack);
    stack[depth++] = past->left;
    stack[depth++] = past->right;
  }
  return 0;
}
