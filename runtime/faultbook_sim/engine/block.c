// Runs the threads of one block, warp by warp, each until it waits for others.
#include <string.h>

#include "engine.h"

enum { GARBAGE_PER_THREAD = 4096 };  // the rest of a stack is mostly never touched
enum { PAUSES_PER_TURN = 4096 };

void prepare_block(Block* b, const Launch* launch) {
  const u32* shape = launch->block;
  b->launch = launch;
  b->thread_count = shape[0] * shape[1] * shape[2];
  b->warp_count = (b->thread_count + WARP - 1) / WARP;
  b->random = launch->seed;
  b->place.dynamic_shared = launch->dynamic_shared;
  b->place.total_shared = launch->total_shared;
  b->place.local_size = launch->local_size;
  b->place.param_size = launch->param_size;
  b->place.params = launch->params;
  b->place.symbols = launch->symbols;
  memcpy(b->place.ntid, shape, sizeof b->place.ntid);
  memcpy(b->place.nctaid, launch->grid, sizeof b->place.nctaid);

  size_t frame = (launch->local_size + 15) & -16;
  b->registers = resize(b->registers, (size_t)b->thread_count * launch->register_size);
  b->locals = resize(b->locals, b->thread_count * frame);
  for (u32 i = 0; i < b->thread_count && frame; i++) {
    memset(b->locals + i * frame, 0xff, frame < GARBAGE_PER_THREAD ? frame : GARBAGE_PER_THREAD);
  }
  for (u32 i = 0; i < b->warp_count * WARP; i++) {
    b->threads[i] =
        (Thread){.tid = {i % shape[0], i / shape[0] % shape[1], i / shape[0] / shape[1]},
                 .index = i,
                 .place = &b->place,
                 .local = b->locals + i * frame};
  }
  if (launch->counting) start_counting(b);
}

static void shuffle(u8* order, u32 count, u64* random) {
  for (u32 i = count; i > 1; i--) {
    u8 *last = &order[i - 1], *pick = &order[next_random(random) % i], held = *last;
    *last = *pick;
    *pick = held;
  }
}

static const u8 in_order[WARP] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                                  16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31};

static const u8* choose_order(Block* b, u8* order, u32 count) {
  if (!b->launch->shuffled) return in_order;
  memcpy(order, in_order, count);
  shuffle(order, count, &b->random);
  return order;
}

static void file_lanes(Warp* warp, u32 lanes, u32 wait) {
  switch (wait & 0xff) {
    case EXITED:
      warp->live &= ~lanes;
      break;
    case PAUSED:
      warp->paused |= lanes;
      break;
    case BARRIER:
      warp->at_barrier |= lanes;
      break;
    default:
      warp->gathering |= lanes;
  }
}

static void run_lanes(Block* b, u32 index) {
  Warp* warp = &b->warps[index];
  Thread* lanes = lanes_of(b, index);
  u32 (*kernel)(Thread*, void*) = b->launch->kernel;
  size_t stride = b->launch->register_size;
  u8 *registers = b->registers + index * WARP * stride, room[WARP];
  const u8* order = choose_order(b, room, WARP);
  u32 ready = warp->ready;
  u64 some = 0, every = ~(u64)0;
  for (u32 i = 0; i < WARP; i++) {
    u32 lane = order[i];
    if (!(ready >> lane & 1)) continue;
    Thread* t = &lanes[lane];
    u64 reason = t->wait = kernel(t, registers + lane * stride);
    if (UNLIKELY(b->rewrite.mask)) settle_rewrite(t);
    reason |= (u64)t->mask << 32;
    some |= reason;
    every &= reason;
  }
  warp->ready = 0;
  if (some == every) {
    file_lanes(warp, ready, some);
  } else {
    EACH_BIT(lane, ready) file_lanes(warp, 1u << lane, lanes[lane].wait);
  }
  if (warp->gathering) complete_collectives(b, index, some == every && warp->gathering == ready);
}

static void run_warp(Block* b, u32 index) {
  Warp* warp = &b->warps[index];
  warp->ready |= warp->paused;
  warp->paused = 0;
  while (warp->ready) {
    run_lanes(b, index);
    if (b->launch->counting) close_requests(b);
  }
  if (!warp->live) {
    b->live_warps &= ~(1u << index);
    release_barriers(b);
  } else if (warp->at_barrier == warp->live) {
    arrive(b, index);
  }
}

static __attribute__((noreturn)) void report_deadlock(Block* b) {
  // The most telling pair: a lane in a collective, and one that it names but that is elsewhere.
  EACH_BIT(index, b->live_warps) {
    Thread* lanes = lanes_of(b, index);
    EACH_BIT(lane, b->warps[index].gathering) {
      Thread* t = &lanes[lane];
      EACH_BIT(other, t->mask & b->warps[index].live) {
        if (lanes[other].wait != t->wait || lanes[other].mask != t->mask) {
          fail_waiting(t, DEADLOCK, &lanes[other]);
        }
      }
    }
  }
  u32 first = __builtin_ctz(b->live_warps), last = 31 - __builtin_clz(b->live_warps);
  fail_waiting(&lanes_of(b, first)[__builtin_ctz(b->warps[first].live)], DEADLOCK,
               &lanes_of(b, last)[31 - __builtin_clz(b->warps[last].live)]);
}

static __attribute__((noinline)) void run_threads(Block* b) {
  for (u32 pauses = 0; b->live_warps;) {
    u8 room[MAX_WARPS];
    const u8* order = choose_order(b, room, b->warp_count);
    int progress = 0;
    for (u32 i = 0; i < b->warp_count; i++) {
      if (!(b->warps[order[i]].ready | b->warps[order[i]].paused)) continue;
      run_warp(b, order[i]);
      progress = 1;
      if (b->warps[order[i]].paused && ++pauses % PAUSES_PER_TURN == 0) let_others_run();
    }
    if (!progress) report_deadlock(b);
  }
}

// Returns whether the block ran to its end. If not, b->fault says why.
int run_block(Block* b, u64 index) {
  const u32* grid = b->launch->grid;
  b->place.ctaid[0] = index % grid[0];
  b->place.ctaid[1] = index / grid[0] % grid[1];
  b->place.ctaid[2] = index / grid[0] / grid[1];
  b->index = index;
  b->run_tick = b->rewrite.mask = 0;
  reset_shared(b);
  reset_order(b);
  b->barriers_in_use = 0;
  b->suspected.kind = NO_FAULT;
  for (u32 i = 0; i < b->thread_count; i++) b->threads[i].resume = b->threads[i].frame = 0;
  b->live_warps = low_bits(b->warp_count);
  for (u32 i = 0; i < b->warp_count; i++) {
    Warp* warp = &b->warps[i];
    warp->live = warp->ready = low_bits(b->thread_count - i * WARP);
    warp->paused = warp->gathering = warp->at_barrier = 0;
  }
  if (_setjmp(b->escape)) return 0;
  if (b->place.stop) sim_stopped(b->threads, 0);
  run_threads(b);
  confirm_suspicion(b);
  return 1;
}
