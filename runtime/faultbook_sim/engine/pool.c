// Spreads a launch's blocks over worker threads. The caller only waits, in slices, so that Python
// can still act on signals while a kernel runs. One launch runs at a time.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#include "engine.h"

enum { MAX_WORKERS = 64 };

typedef struct {
  Block* block;
  int summoned, took_part;
  pthread_cond_t wake;
} Worker;

static struct Pool {
  pthread_mutex_t lock, turn;
  pthread_cond_t finished;
  Launch* launch;
  u64 total, next, stride, offset, first_faulty;
  u32 started, busy, summoned;
  Worker workers[MAX_WORKERS];
} pool;

static void wake(u32 count) {
  for (u32 i = 0; i < count; i++) pthread_cond_signal(&pool.workers[i].wake);
}

// Only one block runs at a time while global races are checked, so that none slips between the
// stamps of two cores. A block that spins, perhaps for another, gives up its turn for a moment.
INLINE int takes_turns(void) { return pool.launch->checks & CHECK_GLOBAL_RACES; }

void let_others_run(void) {
  if (!takes_turns() || pool.summoned == 1) return;
  wake(pool.summoned);
  pthread_mutex_unlock(&pool.turn);
  nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL);
  pthread_mutex_lock(&pool.turn);
}

// Blocks are handed out in order and the earliest fault is kept, so the report does not depend on
// timing. Blocks that are still running are left for the caller to stop.
static void record_fault(const Block* b, u64 turn) {
  pthread_mutex_lock(&pool.lock);
  if (b->fault.kind == STOPPED ? !pool.launch->fault.kind : turn < pool.first_faulty) {
    if (b->fault.kind != STOPPED) pool.first_faulty = turn;
    pool.launch->fault = b->fault;
  }
  __atomic_store_n(&pool.next, pool.total, __ATOMIC_RELAXED);
  pthread_mutex_unlock(&pool.lock);
}

static void run_blocks(Block* b) {
  for (;;) {
    u64 turn = __atomic_fetch_add(&pool.next, 1, __ATOMIC_ACQ_REL);
    if (turn >= pool.total) return;
    u64 index = b->launch->shuffled ? ((u128)turn * pool.stride + pool.offset) % pool.total : turn;
    if (!run_block(b, index)) return record_fault(b, turn);
  }
}

static void* work(void* argument) {
  Worker* worker = argument;
  pthread_mutex_lock(&pool.lock);
  for (;;) {
    while (!worker->summoned) pthread_cond_wait(&worker->wake, &pool.lock);
    worker->summoned = 0;
    worker->took_part = 1;
    pool.busy++;
    pthread_mutex_unlock(&pool.lock);
    prepare_block(worker->block, pool.launch);
    if (takes_turns()) pthread_mutex_lock(&pool.turn);
    run_blocks(worker->block);
    if (takes_turns()) pthread_mutex_unlock(&pool.turn);
    pthread_mutex_lock(&pool.lock);
    // No block is left, so a worker that has not woken yet need not be waited for.
    for (u32 i = 0; i < pool.summoned; i++) pool.workers[i].summoned = 0;
    if (!--pool.busy) {
      pool.launch = NULL;
      pthread_cond_signal(&pool.finished);
    }
  }
  return NULL;
}

static int hire(Worker* worker) {
  *worker = (Worker){.block = calloc(1, sizeof(Block)), .wake = PTHREAD_COND_INITIALIZER};
  if (!worker->block) return 0;
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread;
  int failed = pthread_create(&thread, NULL, work, worker);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (failed) free(worker->block);
  return !failed;
}

static void forget_workers(void) {
  pool = (struct Pool){.lock = PTHREAD_MUTEX_INITIALIZER,
                       .turn = PTHREAD_MUTEX_INITIALIZER,
                       .finished = PTHREAD_COND_INITIALIZER};
}

__attribute__((constructor)) static void survive_fork(void) {
  forget_workers();
  pthread_atfork(NULL, NULL, forget_workers);
}

static u64 gcd(u64 a, u64 b) { return b ? gcd(b, a % b) : a; }

// Returns whether any worker could be started.
EXPORT int sim_start(Launch* launch) {
  u64 total = (u64)launch->grid[0] * launch->grid[1] * launch->grid[2], random = launch->seed;
  u32 wanted = total < launch->workers ? total : launch->workers;
  while (pool.started < wanted && pool.started < MAX_WORKERS && hire(&pool.workers[pool.started])) {
    pool.started++;
  }
  if (!pool.started) return 0;
  launch->fault.kind = NO_FAULT;
  open_windows(launch);

  pthread_mutex_lock(&pool.lock);
  pool.launch = launch;
  pool.total = pool.first_faulty = total;
  pool.next = 0;
  pool.offset = next_random(&random) % total;
  for (pool.stride = next_random(&random) % total; gcd(pool.stride, total) != 1;) pool.stride++;
  pool.summoned = wanted < pool.started ? wanted : pool.started;
  for (Worker* worker = pool.workers; worker < pool.workers + pool.summoned; worker++) {
    worker->summoned = 1;
    worker->took_part = worker->block->place.stop = 0;
  }
  pthread_mutex_unlock(&pool.lock);
  wake(launch->checks & CHECK_GLOBAL_RACES ? 1 : pool.summoned);
  return 1;
}

// Returns whether the launch has ended.
EXPORT int sim_wait(u32 milliseconds) {
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  u64 nanoseconds = deadline.tv_nsec + milliseconds * 1000000ull;
  deadline.tv_sec += nanoseconds / 1000000000;
  deadline.tv_nsec = nanoseconds % 1000000000;
  pthread_mutex_lock(&pool.lock);
  while (pool.launch && !pthread_cond_timedwait(&pool.finished, &pool.lock, &deadline)) continue;
  int ended = !pool.launch;
  pthread_mutex_unlock(&pool.lock);
  return ended;
}

// Ends the launch at the next backward branch of each running block.
EXPORT void sim_stop(void) {
  pthread_mutex_lock(&pool.lock);
  for (u32 i = 0; i < pool.summoned; i++) pool.workers[i].block->place.stop = 1;
  while (pool.launch) pthread_cond_wait(&pool.finished, &pool.lock);
  pthread_mutex_unlock(&pool.lock);
}

// The last launch's tallies, unmerged across workers. Pass NULL to learn their number.
EXPORT u64 sim_tallies(Tally* tallies) {
  u64 count = 0;
  for (const Worker* worker = pool.workers; worker < pool.workers + pool.summoned; worker++) {
    if (worker->took_part)
      count += collect_tallies(worker->block, tallies ? tallies + count : NULL);
  }
  return count;
}
