// Grouped-query attention over the paged cache, for heads that are padded to WIDTH.
//
// A task takes one K/V head and a few tokens, whose queries go through the keys six at a time.
// Keys are cut into chunks at fixed positions. Each chunk gets a softmax of its own and the
// chunks are merged in order, so the result is the same however tokens are batched, and whether
// or not a long sequence is split among threads.
#define WIDEST_VECTORS
#include <float.h>

#include "pages.h"

#define CHUNK 128
// A tile of sums is QUERIES by VECTORS, and takes three quarters of the registers.
#define QUERIES 6
#define VECTORS (REGISTERS / 8)
// So many tiles of queries take a chunk in turn, while it is in the first-level cache.
#define TILES 8
// Scores are multiplied by this, so that their weights are powers of two.
#define LOG2_E 1.44269504f

typedef struct {
  float sums[WIDTH];
  float top, total;
} Softmax;

// Queries of one sequence that share a K/V head.
typedef struct {
  _Alignas(64) float vectors[QUERIES][WIDTH];
  int count, token, kv_head;
  bool prefetches;
  int start, end;  // the keys that any of them sees
  int starts[QUERIES], ends[QUERIES];
  int heads[QUERIES], tokens[QUERIES];
} Queries;

// Two to the power of x, which is at most zero. The series is our fit, and its error is 2e-7.
INLINE Floats weight_of(Floats x) {
  x = larger(splat(-127), x);
  Floats shifted = x + (ROUNDER + 127), r = x - (shifted - (ROUNDER + 127));
  const float terms[] = {1.32647271e-3f, 9.67151286e-3f, 0.0555073375f,
                         0.240222421f,   0.693146978f,   1};
  Floats series = splat(terms[0]);
  UNROLL for (int i = 1; i < 6; i++) series = mul_add(series, r, splat(terms[i]));
  return series * (Floats)((Words)shifted << 23);
}

// sums[q][v] += factors[q * apart] * the vector at rows[v] + at
INLINE void accumulate(const uint16_t* const rows[], size_t at, int vectors, const float* factors,
                       int apart, int n, Floats sums[][VECTORS]) {
  Floats row[VECTORS];
  UNROLL for (int v = 0; v < vectors; v++) row[v] = load_f16(rows[v] + at);
  UNROLL for (int q = 0; q < n; q++) {
    Floats factor = splat(factors[q * apart]);
    UNROLL for (int v = 0; v < vectors; v++) sums[q][v] = mul_add(row[v], factor, sums[q][v]);
  }
}

// Scores `vectors` vectors of a chunk's keys, from key `first` on.
INLINE void score(const Queries* qs, int n, const uint16_t* const pages[], int first, int vectors,
                  float scores[][CHUNK]) {
  Floats sums[QUERIES][VECTORS] = {{{0}}};
  const uint16_t* keys[VECTORS];
  UNROLL for (int v = 0; v < vectors; v++) {
    keys[v] = pages[(first + v * LANES) / PAGE] + (first + v * LANES) % PAGE;
  }
  ROLLED for (size_t d = 0; d < WIDTH; d++) {
    accumulate(keys, d * PAGE, vectors, &qs->vectors[0][d], WIDTH, n, sums);
  }
  UNROLL for (int q = 0; q < n; q++) {
    UNROLL for (int v = 0; v < vectors; v++) store(scores[q] + first + v * LANES, sums[q][v]);
  }
}

// Hides the scores in [from, to) that are outside [start, end), and gives the top one.
INLINE float hide(float* scores, int from, int to, int start, int end) {
  Floats top = splat(-FLT_MAX);
  for (int i = from; i < to; i += LANES) {
    Floats score = load(scores + i);
    if (i < start || i + LANES > end) {
      score = pick((LANE_INDEX + i >= start) & (LANE_INDEX + i < end), score, splat(-INFINITY));
      store(scores + i, score);
    }
    top = larger(score, top);
  }
  return max_lanes(top);
}

// Turns scores into weights, and gives their total.
INLINE float weigh(float* scores, int from, int to, float top) {
  Floats total = {0};
  for (int i = from; i < to; i += LANES) {
    Floats weight = weight_of(load(scores + i) - top);
    store(scores + i, weight);
    total += weight;
  }
  return sum_lanes(total);
}

// Sums `vectors` vectors of the values in [start, end) by their weights, from dimension `d` on.
INLINE void mix(float weights[][CHUNK], int n, const uint16_t* const pages[], size_t to_values,
                int start, int end, int d, int vectors, Softmax out[]) {
  Floats sums[QUERIES][VECTORS] = {{{0}}};
  for (size_t i = start; i < (size_t)end;) {
    const uint16_t* values[VECTORS];
    UNROLL for (int v = 0; v < vectors; v++) {
      values[v] = pages[i / PAGE] + to_values + d + v * LANES;
    }
    size_t at = i % PAGE * WIDTH, last = min((i / PAGE + 1) * PAGE, end);
    ROLLED for (; i < last; i++, at += WIDTH) {
      accumulate(values, at, vectors, &weights[0][i], CHUNK, n, sums);
    }
  }
  UNROLL for (int q = 0; q < n; q++) {
    UNROLL for (int v = 0; v < vectors; v++) store(out[q].sums + d + v * LANES, sums[q][v]);
  }
}

INLINE void prefetch_page(const uint16_t* page) {
  for (int line = 0; line < PAGE * WIDTH; line += 32) __builtin_prefetch(page + line);
}

static void attend_chunk(const AttentionArgs* a, const Queries* qs, int chunk, Softmax out[]) {
  const PagedCache* c = &a->cache;
  int base = chunk * CHUNK, start = max(qs->start - base, 0), end = min(qs->end - base, CHUNK);
  int from = start / PAGE * PAGE, to = ceil_div(end, LANES) * LANES;
  _Alignas(64) float scores[QUERIES][CHUNK];
  const uint16_t* pages[CHUNK / PAGE];
  size_t to_values = (size_t)c->kv_heads * PAGE * WIDTH;
  for (int i = from; i < to; i += PAGE) {
    pages[i / PAGE] = head_page(c, qs->token, base + i, qs->kv_head);
    // Pages are scattered, which defeats the processor's own prefetcher.
    if (qs->prefetches) prefetch_page(pages[i / PAGE]), prefetch_page(pages[i / PAGE] + to_values);
  }
  // Each shape of tile gets code of its own, so that its loops unroll into registers.
  UNROLL for (int n = 1; n <= QUERIES; n++) {
    if (qs->count != n) continue;
    int i = from;
    for (; i + VECTORS * LANES <= to; i += VECTORS * LANES) score(qs, n, pages, i, VECTORS, scores);
    for (; i < to; i += LANES) score(qs, n, pages, i, 1, scores);
  }
  for (int q = 0; q < qs->count; q++) {
    out[q].top = hide(scores[q], from, to, qs->starts[q] - base, qs->ends[q] - base);
  }
  for (int q = 0; q < qs->count; q++) out[q].total = weigh(scores[q], from, to, out[q].top);
  // Values past `end` are stale, and even a zero weight would let a NaN through.
  UNROLL for (int n = 1; n <= QUERIES; n++) {
    if (qs->count != n) continue;
    enum { STRIDE = VECTORS * LANES, REST = WIDTH % STRIDE };
    ROLLED for (int d = 0; d < WIDTH - REST; d += STRIDE) {
      mix(scores, n, pages, to_values, start, end, d, VECTORS, out);
    }
    if (REST) mix(scores, n, pages, to_values, start, end, WIDTH - REST, REST / LANES, out);
  }
}

INLINE void clear(Softmax* s) { *s = (Softmax){.top = -FLT_MAX}; }

// A part that is empty changes no bit.
INLINE void merge(Softmax* into, const Softmax* part) {
  float top = part->top > into->top ? part->top : into->top;
  Floats old = weight_of(splat(into->top - top)), new = weight_of(splat(part->top - top));
  into->top = top;
  into->total = into->total * old[0] + part->total * new[0];
  for (int d = 0; d < WIDTH; d += LANES) {
    store(into->sums + d, mul_add(load(into->sums + d), old, load(part->sums + d) * new));
  }
}

INLINE const float* query_of(const AttentionArgs* a, size_t token, int head) {
  return a->qkv.data + token * a->qkv.stride + head * a->qkv.query_stride;
}

INLINE void write_head(const AttentionArgs* a, size_t token, int head, const Softmax* s) {
  int size = a->cache.head_size;
  float total = s->total + (a->sinks ? exp2f(a->sinks[head] * LOG2_E - s->top) : 0);
  float factor = 1 / (total * a->cache.value_scale);
  float* out = a->out + (token * a->cache.heads + head) * size;
  const float* gate = a->qkv.query_stride > size ? query_of(a, token, head) + size : NULL;
  for (int d = 0; d < size; d += LANES) {
    Floats y = load(s->sums + d) * factor;
    if (gate) y /= 1.0f + exponential(-load_some(gate + d, size - d));
    store_some(out + d, y, size - d);
  }
}

// Takes up to QUERIES of the queries numbered [first, last), counting token * group + member.
static void take_queries(const AttentionArgs* a, int kv_head, int first, int last, Queries* qs) {
  const PagedCache* c = &a->cache;
  int group = c->heads / c->kv_heads, token = first / group, member = first % group, q = 0;
  qs->token = token, qs->kv_head = kv_head, qs->prefetches = true;
  qs->start = INT32_MAX, qs->end = 0;
  for (; q < min(QUERIES, last - first) && c->sequences[token] == c->sequences[qs->token]; q++) {
    qs->tokens[q] = token, qs->heads[q] = kv_head * group + member;
    qs->ends[q] = a->horizons[token] + 1;
    qs->starts[q] = max(c->positions[token] + 1 - a->window, 0);
    qs->start = min(qs->start, qs->starts[q]), qs->end = max(qs->end, qs->ends[q]);
    const float* query = query_of(a, token, qs->heads[q]);
    for (int d = 0; d < WIDTH; d += LANES) {
      store(qs->vectors[q] + d, load_some(query + d, c->head_size - d) * (a->scale * LOG2_E));
    }
    if (++member == group) member = 0, token++;
  }
  qs->count = q;
}

static void attend_whole(const AttentionArgs* a, int kv_head, int first_token, int last_token) {
  int group = a->cache.heads / a->cache.kv_heads;
  for (int first = first_token * group; first < last_token * group;) {
    Queries tiles[TILES];
    Softmax whole[TILES][QUERIES], part[QUERIES];
    int count = 0, start = INT32_MAX, end = 0;
    for (; count < TILES && first < last_token * group; first += tiles[count++].count) {
      Queries* qs = &tiles[count];
      take_queries(a, kv_head, first, last_token * group, qs);
      qs->prefetches = !count || a->cache.sequences[qs->token] != a->cache.sequences[qs[-1].token];
      start = min(start, qs->start), end = max(end, qs->end);
      for (int q = 0; q < qs->count; q++) clear(&whole[count][q]);
    }
    for (int chunk = start / CHUNK; chunk * CHUNK < end; chunk++) {
      for (int t = 0; t < count; t++) {
        if (chunk < tiles[t].start / CHUNK || chunk * CHUNK >= tiles[t].end) continue;
        attend_chunk(a, &tiles[t], chunk, part);
        for (int q = 0; q < tiles[t].count; q++) merge(&whole[t][q], &part[q]);
      }
    }
    for (int t = 0; t < count; t++) {
      for (int q = 0; q < tiles[t].count; q++) {
        write_head(a, tiles[t].tokens[q], tiles[t].heads[q], &whole[t][q]);
      }
    }
  }
}

INLINE Softmax* stored_parts(const AttentionArgs* a, size_t token, int head) {
  return (Softmax*)a->partials + (token * a->cache.heads + head) * a->max_parts;
}

static void attend_split(const AttentionArgs* a, int kv_head, int token, int split) {
  const PagedCache* c = &a->cache;
  int group = c->heads / c->kv_heads, end = a->horizons[token] + 1;
  int base = max(c->positions[token] + 1 - a->window, 0) / CHUNK;
  int chunks = ceil_div(end, CHUNK) - base;
  int splits = min(a->splits, chunks);
  if (split >= splits) return;
  if (splits == 1) {
    attend_whole(a, kv_head, token, token + 1);
    return;
  }
  for (int first = token * group; first < (token + 1) * group; first += QUERIES) {
    Queries qs;
    take_queries(a, kv_head, first, (token + 1) * group, &qs);
    for (int i = chunks * split / splits; i < chunks * (split + 1) / splits; i++) {
      Softmax part[QUERIES];
      attend_chunk(a, &qs, base + i, part);
      for (int q = 0; q < qs.count; q++) stored_parts(a, token, qs.heads[q])[i] = part[q];
    }
  }
  unsigned* arrivals = a->arrivals + token * c->heads + kv_head;
  if (__atomic_add_fetch(arrivals, 1, __ATOMIC_ACQ_REL) < (unsigned)splits) return;
  *arrivals = 0;
  for (int head = kv_head * group; head < (kv_head + 1) * group; head++) {
    Softmax whole;
    clear(&whole);
    for (int i = 0; i < chunks; i++) merge(&whole, stored_parts(a, token, head) + i);
    write_head(a, token, head, &whole);
  }
}

KERNEL(attention, AttentionArgs) {
  // A head's tasks are consecutive, which keeps its keys and values in the cache.
  int per_head = args->splits * ceil_div(args->tokens, args->task_tokens);
  int kv_head = task / per_head, rest = task % per_head;
  if (args->splits > 1) {
    attend_split(args, kv_head, rest / args->splits, rest % args->splits);
  } else {
    // Late tokens have the most keys, so they go first.
    int last = args->tokens - rest * args->task_tokens;
    attend_whole(args, kv_head, max(last - args->task_tokens, 0), last);
  }
}
