// Barriers that live in shared memory (cuda::barrier, cuda::pipeline), and bulk copies.
// Addresses here are generic.
#include <string.h>

#include "engine.h"

// The phase is the low bit, which is all that a wait needs of the state that arriving returns.
typedef struct {
  u64 phase : 1, expected : 20, pending : 20;
  s64 bytes : 23;  // still to be copied
} Mbarrier;

void sim_mbarrier_init(Thread* t, u32 site, u64 address, u32 count) {
  *(Mbarrier*)sim_generic(t, address, ACCESS(site, WRITE, 8)) = (Mbarrier){0, count, count, 0};
}

u64 sim_mbarrier_arrive(Thread* t, u32 site, u64 address, u32 count, s32 bytes, u32 drop) {
  sim_fence(t);
  Mbarrier* m = (Mbarrier*)sim_generic(t, address, ACCESS(site, READ | WRITE | STRONG, 8));
  t->observed = 0;  // arriving acquires nothing
  u64 phase = m->phase;
  if (count > m->pending) fail(t, BAD_BARRIER, SHARED, address, ACCESS(site, 0, 0));
  m->bytes += bytes;
  m->pending -= count;
  if (drop) m->expected -= count;
  if (!m->pending && !m->bytes) *m = (Mbarrier){!phase, m->expected, m->expected, 0};
  return phase;
}

u32 sim_mbarrier_test(Thread* t, u32 site, u64 address, u32 parity) {
  const Mbarrier* m = (Mbarrier*)sim_generic(t, address, ACCESS(site, READ | STRONG, 8));
  if (m->phase == (parity & 1)) return 0;
  sim_fence(t);
  return 1;
}

// Done at once, as this thread's accesses: reading without waiting is then a race.
void sim_copy_bulk(Thread* t, u32 site, u64 to, u64 from, u32 size) {
  if (size % 16)
    fail(t, MISALIGNED, GLOBAL, (is_global(to) ? to : from) + size, ACCESS(site, READ, 16));
  for (u32 done = 0; done < size; done += 16) {
    const u8* source = sim_generic(t, from + done, ACCESS(site, READ, 16));
    memcpy(sim_generic(t, to + done, ACCESS(site, WRITE, 16)), source, 16);
  }
}
