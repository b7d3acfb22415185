// Grouped-query attention over the paged cache.
//
// A task takes one K/V head and a few tokens, whose queries go through the keys six at a time.
// Keys are cut into chunks at fixed positions. Each chunk gets a softmax of its own and the
// chunks are merged in order, so the result is the same however tokens are batched, and whether
// or not a long sequence is split among threads.
#define WIDEST_VECTORS
#include "pages.h"

#define CHUNK 128
#define QUERIES 6
// So many tiles of queries take a chunk in turn, while it is in the first-level cache.
#define TILES 8

typedef struct {
  float top, total;
  float sums[MAX_HEAD];
} Softmax;

// Queries of one sequence that share a K/V head.
typedef struct {
  int count, token, kv_head;
  bool prefetches;
  int start, end;  // the keys that any of them sees
  int starts[QUERIES], ends[QUERIES];
  size_t heads[QUERIES];  // token * heads + head
  const float* vectors[QUERIES];
} Queries;

// sums[q] += the sum over i of factors[q][i] * (the vectors at from + i * stride and `apart` on)
INLINE void accumulate(const uint16_t* from, ptrdiff_t apart, int stride, int count,
                       const float* const factors[], int offset, int n, Floats sums[][2]) {
  for (ptrdiff_t i = offset; i < offset + count; i++, from += stride) {
    Floats low = load_f16(from), high = load_f16(from + apart);
    UNROLL for (int q = 0; q < n; q++) {
      Floats factor = splat(factors[q][i]);
      sums[q][0] = mul_add(low, factor, sums[q][0]);
      sums[q][1] = mul_add(high, factor, sums[q][1]);
    }
  }
}

// Turns the scores in [from, to) into weights; those outside [start, end) become zero.
static void weigh(float* scores, int from, int to, int start, int end, Softmax* out) {
  Floats top = splat(-INFINITY), total = {0};
  for (int i = from; i < to; i += LANES) {
    Ints seen = (LANE_INDEX + i >= start) & (LANE_INDEX + i < end);
    Floats score = pick(seen, load(scores + i), splat(-INFINITY));
    store(scores + i, score);
    top = larger(score, top);
  }
  out->top = max_lanes(top);
  float shift = out->top == -INFINITY ? 0 : out->top;
  for (int i = from; i < to; i += LANES) {
    Floats weight = exponential(load(scores + i) - shift);
    store(scores + i, weight);
    total += weight;
  }
  out->total = sum_lanes(total);
}

INLINE void attend_chunk_n(const AttentionArgs* a, const Queries* qs, int chunk, int n,
                           Softmax out[]) {
  const PagedCache* c = &a->cache;
  int base = chunk * CHUNK, width = padded_head(c);
  int start = max(qs->start - base, 0), end = min(qs->end - base, CHUNK);
  int from = start / PAGE * PAGE, to = ceil_div(end, PAGE) * PAGE;
  float scores[QUERIES][CHUNK];
  const float* weights[QUERIES];
  // The last two are the next chunk's, or repeat the last page.
  const uint16_t* pages[CHUNK / PAGE + 2];
  ptrdiff_t to_values = c->kv_heads * PAGE * width;
  Floats sums[QUERIES][2];

  for (int i = from; i < to + 2 * PAGE; i += PAGE) {
    pages[i / PAGE] = head_page(c, qs->token, min(base + i, qs->end - 1), qs->kv_head);
  }
  // Two vectors go at once. Where one is left over, it is taken twice.
  for (int i = from; i < to; i += 2 * LANES) {
    int other = min(i + LANES, to - LANES);
    // Pages are scattered, which defeats the processor's own prefetcher.
    for (int page = ceil_div(i, PAGE); qs->prefetches && page * PAGE < other + LANES; page++) {
      for (int line = 0; line < PAGE * width; line += 32) {
        __builtin_prefetch(pages[page + ceil_div(2 * LANES, PAGE)] + line);
        __builtin_prefetch(pages[page] + to_values + line);
      }
    }
    const uint16_t* keys = pages[i / PAGE] + i % PAGE;
    ptrdiff_t apart = pages[other / PAGE] + other % PAGE - keys;
    UNROLL for (int q = 0; q < n; q++) sums[q][0] = sums[q][1] = splat(0);
    accumulate(keys, apart, PAGE, c->head_size, qs->vectors, 0, n, sums);
    UNROLL for (int q = 0; q < n; q++) {
      store(scores[q] + i, sums[q][0] * a->scale);
      store(scores[q] + other, sums[q][1] * a->scale);
    }
  }
  for (int q = 0; q < n; q++) {
    weigh(scores[q], from, to, qs->starts[q] - base, qs->ends[q] - base, &out[q]);
    weights[q] = scores[q];
  }
  for (int d = 0; d < width; d += 2 * LANES) {
    int apart = min(LANES, width - LANES - d);
    UNROLL for (int q = 0; q < n; q++) sums[q][0] = sums[q][1] = splat(0);
    // Values past `end` are stale, and even a zero weight would let a NaN through.
    for (int i = start; i < end; i += PAGE - i % PAGE) {
      accumulate(pages[i / PAGE] + to_values + i % PAGE * width + d, apart, width,
                 min(PAGE - i % PAGE, end - i), weights, i, n, sums);
    }
    UNROLL for (int q = 0; q < n; q++) {
      store(out[q].sums + d, sums[q][0]);
      store(out[q].sums + d + apart, sums[q][1]);
    }
  }
}

static void attend_chunk(const AttentionArgs* a, const Queries* qs, int chunk, Softmax out[]) {
  UNROLL for (int n = 1; n <= QUERIES; n++) {
    if (qs->count == n) attend_chunk_n(a, qs, chunk, n, out);
  }
}

static void clear(Softmax* s, int width) {
  s->top = -INFINITY, s->total = 0;
  for (int d = 0; d < width; d += LANES) store(s->sums + d, splat(0));
}

static void merge(Softmax* into, const Softmax* part, int width) {
  if (part->total == 0) return;
  if (into->total == 0) {
    into->top = part->top, into->total = part->total;
    for (int d = 0; d < width; d += LANES) store(into->sums + d, load(part->sums + d));
    return;
  }
  float top = part->top > into->top ? part->top : into->top;
  Floats factors = exponential((Floats){into->top - top, part->top - top});
  into->top = top;
  into->total = into->total * factors[0] + part->total * factors[1];
  for (int d = 0; d < width; d += LANES) {
    store(into->sums + d, load(into->sums + d) * factors[0] + load(part->sums + d) * factors[1]);
  }
}

// `head` is token * heads + head.
INLINE const float* query_of(const AttentionArgs* a, unsigned head) {
  unsigned heads = a->cache.heads;
  return a->qkv.data + (size_t)(head / heads) * a->qkv.stride + head % heads * a->qkv.query_stride;
}

static void write_head(const AttentionArgs* a, size_t head, const Softmax* s) {
  int size = a->cache.head_size;
  float total = s->total + (a->sinks ? expf(a->sinks[head % a->cache.heads] - s->top) : 0);
  const float* gate = a->qkv.query_stride > size ? query_of(a, head) + size : NULL;
  for (int d = 0; d < size; d += LANES) {
    Floats y = load(s->sums + d) / (total * a->cache.value_scale);
    if (gate) y /= 1.0f + exponential(-load_some(gate + d, size - d));
    store_some(a->out + head * size + d, y, size - d);
  }
}

// Takes up to QUERIES of the queries numbered [first, last), counting token * group + member.
static Queries take_queries(const AttentionArgs* a, int kv_head, int first, int last) {
  const PagedCache* c = &a->cache;
  int group = c->heads / c->kv_heads;
  Queries qs = {.token = first / group, .kv_head = kv_head, .prefetches = true, .start = INT32_MAX};
  for (; qs.count < QUERIES && first + qs.count < last; qs.count++) {
    int q = qs.count, token = (first + q) / group, head = kv_head * group + (first + q) % group;
    if (c->sequences[token] != c->sequences[qs.token]) break;
    qs.ends[q] = a->horizons[token] + 1;
    qs.starts[q] = max(c->positions[token] + 1 - a->window, 0);
    qs.start = min(qs.start, qs.starts[q]), qs.end = max(qs.end, qs.ends[q]);
    qs.heads[q] = (size_t)token * c->heads + head;
    qs.vectors[q] = query_of(a, qs.heads[q]);
  }
  return qs;
}

static void attend_whole(const AttentionArgs* a, int kv_head, int first_token, int last_token) {
  int group = a->cache.heads / a->cache.kv_heads, width = padded_head(&a->cache);
  for (int first = first_token * group; first < last_token * group;) {
    Queries tiles[TILES];
    Softmax whole[TILES][QUERIES], part[QUERIES];
    int count = 0, start = INT32_MAX, end = 0;
    for (; count < TILES && first < last_token * group; first += tiles[count++].count) {
      Queries* qs = &tiles[count];
      *qs = take_queries(a, kv_head, first, last_token * group);
      qs->prefetches = !count || a->cache.sequences[qs->token] != a->cache.sequences[qs[-1].token];
      start = min(start, qs->start), end = max(end, qs->end);
      for (int q = 0; q < qs->count; q++) clear(&whole[count][q], width);
    }
    for (int chunk = start / CHUNK; chunk * CHUNK < end; chunk++) {
      for (int t = 0; t < count; t++) {
        if (chunk < tiles[t].start / CHUNK || chunk * CHUNK >= tiles[t].end) continue;
        attend_chunk(a, &tiles[t], chunk, part);
        for (int q = 0; q < tiles[t].count; q++) merge(&whole[t][q], &part[q], width);
      }
    }
    for (int t = 0; t < count; t++) {
      for (int q = 0; q < tiles[t].count; q++) write_head(a, tiles[t].heads[q], &whole[t][q]);
    }
  }
}

// A stored part is a Softmax cut off after the head's width.
INLINE Softmax* stored_part(const AttentionArgs* a, size_t head, int chunk) {
  return (Softmax*)(a->partials + (head * a->max_parts + chunk) * (2 + padded_head(&a->cache)));
}

static void attend_split(const AttentionArgs* a, int kv_head, int token, int split) {
  const PagedCache* c = &a->cache;
  int group = c->heads / c->kv_heads, width = padded_head(c), end = a->horizons[token] + 1;
  int base = max(c->positions[token] + 1 - a->window, 0) / CHUNK;
  int chunks = ceil_div(end, CHUNK) - base;
  int splits = min(a->splits, chunks);
  if (split >= splits) return;
  if (splits == 1) {
    attend_whole(a, kv_head, token, token + 1);
    return;
  }
  for (int first = token * group; first < (token + 1) * group; first += QUERIES) {
    Queries qs = take_queries(a, kv_head, first, (token + 1) * group);
    for (int i = chunks * split / splits; i < chunks * (split + 1) / splits; i++) {
      Softmax part[QUERIES];
      attend_chunk(a, &qs, base + i, part);
      for (int q = 0; q < qs.count; q++) {
        memcpy(stored_part(a, qs.heads[q], i), &part[q], (2 + width) * sizeof(float));
      }
    }
  }
  unsigned* arrivals = a->arrivals + token * c->heads + kv_head;
  if (__atomic_add_fetch(arrivals, 1, __ATOMIC_ACQ_REL) < (unsigned)splits) return;
  *arrivals = 0;
  for (int member = 0; member < group; member++) {
    size_t head = (size_t)token * c->heads + kv_head * group + member;
    Softmax whole;
    clear(&whole, width);
    for (int i = 0; i < chunks; i++) merge(&whole, stored_part(a, head, i), width);
    write_head(a, head, &whole);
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
