// Runs a list of launches on persistent threads.
//
// Tasks are claimed by ticket, and whoever finishes a launch's last task opens the next launch.
// There is no barrier: a thread that the system has descheduled delays the others only if it
// holds a task, so the pool keeps working when cores are oversubscribed.
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "isa.h"

#if defined(__x86_64__)
#define RELAX() __builtin_ia32_pause()
#elif defined(__aarch64__)
#define RELAX() __asm__ volatile("yield")
#else
#define RELAX()
#endif

#define SPINS 1000
// Long enough to stay awake between two decode steps.
#define PATIENCE_NS 1000000

typedef struct {
  void (*entry)(const void* args, int task);
  const void* args;
  int64_t tasks;
} Launch;

typedef struct {
  // Tickets count up for the life of the pool. Those in [first, limit) are the open launch's.
  _Alignas(64) _Atomic uint64_t next;
  _Atomic uint64_t limit, done;
  uint64_t first;
  const Launch *launch, *end;
  atomic_int running, stopping, sleepers;
  _Alignas(64) pthread_mutex_t mutex;
  pthread_cond_t wake;
  int workers;
  pthread_t threads[];
} Pool;

static void wake_sleepers(Pool* pool) {
  if (!pool->sleepers) return;
  pthread_mutex_lock(&pool->mutex);
  pthread_cond_broadcast(&pool->wake);
  pthread_mutex_unlock(&pool->mutex);
}

static void open_launch(Pool* pool, const Launch* launch) {
  // A lone task is cheaper to run than to hand over.
  for (; launch < pool->end && launch->tasks == 1; launch++) launch->entry(launch->args, 0);
  if (launch == pool->end) {
    pool->running = 0;
  } else {
    pool->launch = launch;
    pool->first = pool->limit;
    pool->limit = pool->first + launch->tasks;
  }
  wake_sleepers(pool);
}

static void run_open_tasks(Pool* pool) {
  uint64_t ticket = pool->next, limit;
  while (ticket < (limit = pool->limit)) {
    // Runs of neighbouring tasks spare the threads from passing cache lines to and fro. They get
    // shorter towards the end, so that the threads finish together.
    uint64_t count = 1 + (limit - ticket - 1) / (4 * (pool->workers + 1));
    if (!atomic_compare_exchange_weak(&pool->next, &ticket, ticket + count)) continue;
    // Holding a ticket keeps its launch open, so these reads are stable.
    const Launch* launch = pool->launch;
    int first = (int)(ticket - pool->first);
    for (int task = first; task < first + (int)count; task++) launch->entry(launch->args, task);
    if ((pool->done += count) == limit) open_launch(pool, launch + 1);
    ticket = pool->next;
  }
}

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static int dismissed(Pool* pool, int caller) { return caller ? !pool->running : pool->stopping; }

static int ready(Pool* pool, int caller) {
  return pool->next < pool->limit || dismissed(pool, caller);
}

static void wait_until_ready(Pool* pool, int caller) {
  for (int i = 0; i < SPINS; i++) {
    if (ready(pool, caller)) return;
    RELAX();
  }
  for (int64_t start = now(); now() - start < PATIENCE_NS; sched_yield()) {
    if (ready(pool, caller)) return;
  }
  pthread_mutex_lock(&pool->mutex);
  pool->sleepers++;
  while (!ready(pool, caller)) pthread_cond_wait(&pool->wake, &pool->mutex);
  pool->sleepers--;
  pthread_mutex_unlock(&pool->mutex);
}

static void serve(Pool* pool, int caller) {
  while (!dismissed(pool, caller)) {
    run_open_tasks(pool);
    wait_until_ready(pool, caller);
  }
}

static void* worker(void* pool) {
  serve(pool, 0);
  return NULL;
}

void pool_run(Pool* pool, const Launch* launches, int count) {
  pool->end = launches + count;
  pool->running = 1;
  open_launch(pool, launches);
  serve(pool, 1);
}

void pool_close(Pool* pool) {
  pool->stopping = 1;
  wake_sleepers(pool);
  for (int i = 0; i < pool->workers; i++) pthread_join(pool->threads[i], NULL);
  pthread_cond_destroy(&pool->wake);
  pthread_mutex_destroy(&pool->mutex);
  free(pool);
}

// Returns an errno value. The caller of pool_run is one of the `threads`.
int pool_open(int threads, Pool** out) {
  size_t size = (sizeof(Pool) + threads * sizeof(pthread_t) + 63) / 64 * 64;
  Pool* pool = aligned_alloc(64, size);
  if (!pool) return ENOMEM;
  memset(pool, 0, size);
  pthread_mutex_init(&pool->mutex, NULL);
  pthread_cond_init(&pool->wake, NULL);
  // Signals such as Ctrl-C belong to Python's threads.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int status = 0;
  while (!status && pool->workers < threads - 1) {
    status = pthread_create(&pool->threads[pool->workers], NULL, worker, pool);
    pool->workers += !status;
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (status) {
    pool_close(pool);
  } else {
    *out = pool;
  }
  return status;
}
