// Runs a list of launches on persistent threads.
//
// Each thread is dealt an equal run of a launch's tasks. So it reads memory in one stream, and
// finds in its own cache the rows that it wrote in the launch before. When it has no more, it
// steals from the ends of the other runs. Whoever finishes a launch's last task opens the next
// launch.
//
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

// The tasks in [first, end).
typedef struct {
  _Alignas(8) int32_t first;
  int32_t end;
} Run;

typedef struct Pool Pool;

typedef struct {
  _Alignas(64) _Atomic Run waiting;
  const Launch* launch;
  Pool* pool;
  pthread_t id;
} Thread;

struct Pool {
  // Counts the open launch's tasks down.
  _Alignas(64) _Atomic int64_t unfinished;
  _Alignas(64) const Launch* end;
  int count, started;
  atomic_int running, stopping, sleepers;
  pthread_mutex_t mutex;
  pthread_cond_t wake;
  // The first is the caller of pool_run.
  Thread threads[];
};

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
    pool->unfinished = launch->tasks;
    for (int i = 0, n = pool->count; i < n; i++) {
      pool->threads[i].launch = launch;
      pool->threads[i].waiting = (Run){launch->tasks * i / n, launch->tasks * (i + 1) / n};
    }
  }
  wake_sleepers(pool);
}

// Takes a thread's first waiting task, or for a thief a share of its last ones. It may have none.
static Run claim(Thread* owner, int thief) {
  Run all = owner->waiting;
  while (all.first < all.end) {
    int cut = thief ? all.end - 1 - (all.end - 1 - all.first) / owner->pool->count : all.first + 1;
    Run front = {all.first, cut}, back = {cut, all.end};
    if (atomic_compare_exchange_weak(&owner->waiting, &all, thief ? front : back)) {
      return thief ? back : front;
    }
  }
  return all;
}

// Runs tasks that were dealt to `owner`: all of them, or for a thief one share. Says if it found
// any.
static int run_tasks(Thread* owner, int thief) {
  int done = 0;
  for (Run run; !(thief && done) && (run = claim(owner, thief)).first < run.end;) {
    // Holding a task keeps its launch open, so this read is stable.
    const Launch* launch = owner->launch;
    for (int task = run.first; task < run.end; task++) launch->entry(launch->args, task);
    done += run.end - run.first;
  }
  if (done && !(owner->pool->unfinished -= done)) open_launch(owner->pool, owner->launch + 1);
  return done;
}

static void run_open_tasks(Thread* self) {
  Pool* pool = self->pool;
  for (int i = 0, own = self - pool->threads; i < pool->count;) {
    i = run_tasks(&pool->threads[(own + i) % pool->count], i > 0) ? 0 : i + 1;
  }
}

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static int dismissed(Thread* self) {
  return self == self->pool->threads ? !self->pool->running : self->pool->stopping;
}

static int ready(Thread* self) {
  Run own = self->waiting;
  return own.first < own.end || dismissed(self);
}

static void wait_until_ready(Thread* self) {
  for (int i = 0; i < SPINS; i++) {
    if (ready(self)) return;
    RELAX();
  }
  for (int64_t start = now(); now() - start < PATIENCE_NS; sched_yield()) {
    if (ready(self)) return;
  }
  Pool* pool = self->pool;
  pthread_mutex_lock(&pool->mutex);
  pool->sleepers++;
  while (!ready(self)) pthread_cond_wait(&pool->wake, &pool->mutex);
  pool->sleepers--;
  pthread_mutex_unlock(&pool->mutex);
}

static void* serve(void* self) {
  while (!dismissed(self)) {
    run_open_tasks(self);
    wait_until_ready(self);
  }
  return NULL;
}

void pool_run(Pool* pool, const Launch* launches, int count) {
  pool->end = launches + count;
  pool->running = 1;
  open_launch(pool, launches);
  serve(pool->threads);
}

void pool_close(Pool* pool) {
  pool->stopping = 1;
  wake_sleepers(pool);
  for (int i = 1; i < pool->started; i++) pthread_join(pool->threads[i].id, NULL);
  pthread_cond_destroy(&pool->wake);
  pthread_mutex_destroy(&pool->mutex);
  free(pool);
}

// Returns an errno value. The caller of pool_run is one of the `threads`.
int pool_open(int threads, Pool** out) {
  size_t size = sizeof(Pool) + threads * sizeof(Thread);
  Pool* pool = aligned_alloc(64, size);
  if (!pool) return ENOMEM;
  memset(pool, 0, size);
  pool->count = threads, pool->started = 1;
  for (int i = 0; i < threads; i++) pool->threads[i].pool = pool;
  pthread_mutex_init(&pool->mutex, NULL);
  pthread_cond_init(&pool->wake, NULL);
  // Signals such as Ctrl-C belong to Python's threads.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int status = 0;
  while (!status && pool->started < threads) {
    Thread* next = &pool->threads[pool->started];
    status = pthread_create(&next->id, NULL, serve, next);
    pool->started += !status;
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (status) {
    pool_close(pool);
  } else {
    *out = pool;
  }
  return status;
}
