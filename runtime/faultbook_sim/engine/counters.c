// Counts memory traffic as the hardware would see it: by warp-wide requests.
//
// Lanes run one after another here, so requests are put together again: between two points at
// which the warp waits, the nth time that each lane executes an instruction is one request.
#include <stdlib.h>
#include <string.h>

#include "engine.h"

enum { SECTOR = 32, BANKS = 32, BANK_WIDTH = 4 };

typedef struct {
  u32 lanes;
  u64 addresses[WARP];
} Request;

// One instruction's traffic to one allocation.
typedef struct Stream {
  Tally tally;
  Request* requests;
  u32 open, capacity;
  struct Stream *next_at_site, *next_open;
} Stream;

typedef struct {
  Stream* streams;
  u64 round;
  u32 executions[WARP];  // in that round
} Site;

struct Counters {
  Stream* open;
  u64 round;
  u32 site_count;
  Site sites[];
};

void start_counting(Block* b) {
  for (u32 site = 0; b->counters && site < b->counters->site_count; site++) {
    for (Stream *s = b->counters->sites[site].streams, *next; s; s = next) {
      next = s->next_at_site;
      free(s->requests);
      free(s);
    }
  }
  size_t size = sizeof(Counters) + b->launch->sites * sizeof(Site);
  b->counters = memset(resize(b->counters, size), 0, size);
  b->counters->site_count = b->launch->sites;
}

static Stream* stream_of(Site* site, Space space, u64 allocation, u32 access) {
  for (Stream* s = site->streams; s; s = s->next_at_site) {
    if (s->tally.space == space && s->tally.allocation == allocation) return s;
  }
  Stream* s = resize(NULL, sizeof *s);
  *s = (Stream){.tally = {.access = access, .space = space, .allocation = allocation},
                .next_at_site = site->streams};
  return site->streams = s;
}

void count_access(Thread* t, Space space, u64 allocation, u64 address, u32 access) {
  Counters* counters = block_of(t)->counters;
  Site* site = &counters->sites[access >> SITE_SHIFT];
  if (site->round != counters->round) memset(site->executions, 0, sizeof site->executions);
  site->round = counters->round;
  Stream* s = stream_of(site, space, allocation, access);
  // A cp.async may read fewer bytes than its width.
  if (SIZE_OF(access) > SIZE_OF(s->tally.access)) s->tally.access = access;
  u32 lane = t->index % WARP, nth = site->executions[lane]++;
  if (!s->open) s->next_open = counters->open, counters->open = s;
  if (nth >= s->capacity) {
    s->capacity = 2 * nth + 4;
    s->requests = resize(s->requests, s->capacity * sizeof(Request));
  }
  while (s->open <= nth) s->requests[s->open++].lanes = 0;
  s->requests[nth].lanes |= 1u << lane;
  s->requests[nth].addresses[lane] = address;
  s->tally.bytes += SIZE_OF(access);
}

// Writes the distinct values of address / unit among some lanes, and returns how many there are.
static u32 distinct(const Request* request, u32 lanes, u32 unit_shift, u64* values) {
  u32 count = 0;
  u64 highest = 0;
  EACH_BIT(lane, lanes) {
    u64 value = request->addresses[lane] >> unit_shift;
    u32 seen = value > highest ? 0 : count;
    while (seen && values[seen - 1] != value) seen--;
    if (!seen) values[count++] = value;
    if (value > highest) highest = value;
  }
  return count;
}

// Shared memory serves 128 bytes at a time: a whole warp of 4-byte accesses, half a warp of 8-byte
// ones, a quarter of 16-byte ones. Within such a phase, different words of one bank take turns.
static void count_conflicts(const Request* request, Tally* tally) {
  u32 width = SIZE_OF(tally->access) < BANK_WIDTH ? BANK_WIDTH : SIZE_OF(tally->access);
  u32 phase = BANKS * BANK_WIDTH / width;
  for (u32 first = 0; first < WARP; first += phase) {
    u64 words[WARP];
    u32 lanes = request->lanes & low_bits(phase) << first, ways = 0;
    u8 turns[BANKS] = {0};
    for (u32 i = distinct(request, lanes, __builtin_ctz(width), words); i--;) {
      if (++turns[words[i] % phase] > ways) ways++;
    }
    if (ways) tally->conflicts += ways - 1;
    if (ways > tally->worst_ways) tally->worst_ways = ways;
  }
}

void close_requests(Block* b) {
  for (Stream* s = b->counters->open; s; s = s->next_open) {
    for (const Request* request = s->requests; s->open; s->open--, request++) {
      u64 sectors[WARP];
      if (!request->lanes) continue;
      s->tally.requests++;
      if (s->tally.space == SHARED) count_conflicts(request, &s->tally);
      if (s->tally.space == GLOBAL)
        s->tally.sectors += distinct(request, request->lanes, __builtin_ctz(SECTOR), sectors);
    }
  }
  b->counters->open = NULL;
  b->counters->round++;
}

// Returns the number of tallies, and writes them unless `tallies` is NULL.
u64 collect_tallies(const Block* b, Tally* tallies) {
  u64 count = 0;
  for (u32 site = 0; site < b->counters->site_count; site++) {
    for (const Stream* s = b->counters->sites[site].streams; s; s = s->next_at_site, count++) {
      if (tallies) tallies[count] = s->tally;
    }
  }
  return count;
}
