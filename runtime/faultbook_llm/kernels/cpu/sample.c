// Picks the next token from a row of logits, as sampling.h describes. A task is a row.
#include "simd.h"
// After simd.h, which defines INLINE.
#include "faults.h"
#include "sampling.h"

INLINE unsigned key_of(float logit) {
  unsigned bits;
  memcpy(&bits, &logit, sizeof bits);
  return order_key(bits);
}

// The largest logit, or NaN if any is not finite.
static float top_logit(const float* logits, int vocab) {
  Floats top = splat(-INFINITY), taint = {0};
  for (int i = 0; i < vocab; i += LANES) {
    Floats v = load_some(logits + i, vocab - i);
    top = larger(pick(LANE_INDEX + i < vocab, v, top), top);
    taint += v * 0.0f;
  }
  return max_lanes(top) + sum_lanes(taint);
}

static int first_equal(const float* logits, int vocab, float value) {
  int i = 0;
  for (; i + 64 <= vocab; i += 64) {
    Ints found = {0};
    UNROLL for (int j = 0; j < 64; j += LANES) found |= load(logits + i + j) == value;
    if (sum_lanes(__builtin_convertvector(found, Floats)) != 0) break;
  }
  while (logits[i] != value) i++;
  return i;
}

// The kth largest logit, found 11 bits of its key at a time.
static float kth_largest(const float* logits, int vocab, int k) {
  unsigned prefix = 0, known = 0;
  for (int shift = 22; shift >= 0; shift -= 11) {
    int counts[2048] = {0}, digit = 2047;
    for (int i = 0; i < vocab; i++) {
      unsigned key = key_of(logits[i]);
      if ((key & known) == prefix) counts[key >> shift & 2047]++;
    }
    for (; counts[digit] < k; digit--) k -= counts[digit];
    prefix |= (unsigned)digit << shift;
    known |= 2047u << shift;
  }
  int i = 0;
  while (key_of(logits[i]) != prefix) i++;
  return logits[i];
}

typedef struct {
  const float* logits;
  const Policy* policy;
  int vocab;
  float top;
} Row;

// The weights of a vector's worth of tokens, zero for those below `floor`.
INLINE Floats weights_at(const Row* r, int i, float floor) {
  Floats v = load_some(r->logits + i, r->vocab - i);
  Ints kept = (v >= floor) & (LANE_INDEX + i < r->vocab);
  return pick(kept, exponential((v - r->top) / r->policy->temperature), splat(0));
}

static float mass(const Row* r, float floor) {
  Floats total = {0};
  for (int i = 0; i < r->vocab; i += LANES) total += weights_at(r, i, floor);
  return sum_lanes(total);
}

static int race(const Row* r, float floor, int leader) {
  float best = 0;
  for (int i = 0; i < r->vocab; i += LANES) {
    Floats weights = weights_at(r, i, floor);
    float draws[LANES];
    for (int j = 0; j < LANES; j++) draws[j] = race_draw(r->policy, i + j);
    // A time is never shorter than its draw, so few tokens need the logarithm.
    if (max_lanes(weights - load(draws) * best) <= 0) continue;
    for (int j = 0; j < LANES; j++) {
      float score = weights[j] / -log1pf(-draws[j]);
      if (score > best) best = score, leader = i + j;
    }
  }
  return leader;
}

static int choose(const float* logits, int vocab, const Policy* policy) {
  Row row = {logits, policy, vocab, top_logit(logits, vocab)};
  if (isnan(row.top)) return -1;
  int favourite = first_equal(logits, vocab, row.top);
  if (policy->temperature == 0) return favourite;
  int limited = policy->top_k > 0 && policy->top_k < vocab;
  float floor = limited ? kth_largest(logits, vocab, policy->top_k) : -INFINITY;
  float allowed = policy->top_p < 1 ? policy->top_p * mass(&row, floor) : 0;
  if (policy->min_p > 0) floor = fmaxf(floor, row.top + policy->temperature * logf(policy->min_p));
  for (;;) {
    int winner = race(&row, floor, favourite);
    if (policy->top_p >= 1 || logits[winner] == row.top) return winner;
    floor = nextafterf(logits[winner], INFINITY);
    if (mass(&row, floor) < allowed) return winner;
  }
}

KERNEL(sample, SampleArgs) {
  const float* logits = args->logits + (size_t)task * args->vocab;
  args->tokens[task] = choose(logits, args->vocab, args->policies + task);
  if (args->tokens[task] < 0) blame(&args->watch, task);
}

KERNEL(remember, RememberArgs) {
  for (int i = 0; i < args->count; i++) remember_token(args, i);
}

KERNEL(adjust, AdjustArgs) {
  int slices = ceil_div(args->vocab, ADJUST_SLICE), first = task % slices * ADJUST_SLICE;
  int counts[ADJUST_SLICE] = {0};
  size_t row = task / slices;
  Adjustment own = adjustment_of(args, row);
  for (int i = 0; i < own.length; i++) {
    unsigned at = own.history[i] - first;
    if (at >= ADJUST_SLICE) continue;
    counts[at] = i < own.penalties.prompt_length ? IN_PROMPT : counts[at] + 1;
  }
  const float* logits = args->logits + row * args->vocab;
  float* out = args->out + row * args->vocab;
  for (int i = first, end = min(first + ADJUST_SLICE, args->vocab); i < end; i++) {
    out[i] = adjusted(&own, i, logits[i], counts[i - first]);
  }
}

KERNEL(log_probabilities, LogProbabilitiesArgs) {
  const float* logits = args->logits + (size_t)task * args->vocab;
  Ranked *chosen = args->out + task * args->out_stride, *best = chosen + 1;
  int token = args->tokens[task], top = args->tops[task], count = 0;
  if (token < 0 || top < 0) return;
  if (args->targets[task] >= 0) token = args->targets[task];
  Policy plain = {.temperature = 1};
  Row row = {logits, &plain, args->vocab, top_logit(logits, args->vocab)};
  float log_total = logf(mass(&row, -INFINITY));
  *chosen = (Ranked){token, logits[token] - row.top - log_total};
  for (int i = 0; i < args->vocab && top; i++) {
    if (count == top && logits[i] <= logits[best[count - 1].token]) continue;
    int at = count < top ? count++ : count - 1;
    for (; at && logits[i] > logits[best[at - 1].token]; at--) best[at] = best[at - 1];
    best[at] = (Ranked){i, logits[i] - row.top - log_total};
  }
}
