// The arguments of every kernel. Both devices take the same structs, which the modules of `ops`
// fill in field order. Activations are float32 throughout.
#pragma once

// Values of the FORMAT and SCALES macros. The first three are dense element types.
#define BF16 0
#define F16 1
#define F32 2
#define AFFINE 3
#define NVFP4 4

// Tokens in one page of the K/V cache.
#define PAGE 16

// One [rows, cols] matrix, or a bank of them end to end. The layout of `data` is the device's own.
typedef struct {
  const void* data;
  const void* scales;       // and biases; CUDA only, as the CPU interleaves them with the codes
  const float* row_scales;  // NVFP4's global scale, per row so that fused matrices keep their own
  const float* bias;        // added to the product; may be null
  int rows, cols;
  int gated;  // the first half of the rows is a gate, the second half what it multiplies
} Matrix;

// out = y, out += y, out = activation(out) * y, out = activation(y)
enum { STORE, ADD, GATE, ACTIVATE };
enum { SILU, GELU_TANH, GELU };

// A slot is one row of the output: a token, or with experts one of a token's choices.
typedef struct {
  Matrix w;
  const void* x;
  const float* norm;  // CUDA only: RMSNorm weights to apply to x first; may be null
  float* out;
  const int* experts;  // the matrix of each slot; null without a bank
  const int* order;    // slots sorted by expert; null unless they were grouped
  const int* offsets;  // where each expert's slots start in `order`
  int slots;
  int fanout;  // consecutive slots that share a row of x
  int out_stride;
  int epilogue, activation;
  float epsilon, multiplier;
  int task_panels, task_slots, slot_blocks;  // CPU only: how the work is cut into tasks
  // CUDA's GEMV only, and may be null: residual += RMSNorm(out), by the block that ends last.
  float post_epsilon;
  const float* post_norm;
  float* residual;
  unsigned* arrivals;
} LinearArgs;

// Rows as a checkpoint stores them, unaligned at worst, and where they go in `w`.
typedef struct {
  Matrix w;
  const char* data;
  const char* scales;
  const char* biases;
  int expert, first_row, rows;
  int task_rows;  // CPU only
} PackArgs;

typedef struct {
  Matrix w;
  const int* tokens;
  float* out;
  float multiplier;
} EmbedArgs;

typedef struct {
  const float* x;
  const float* weight;
  void* out;
  int cols;
  int accumulate;
  float epsilon;
} NormArgs;

typedef struct {
  const void* in;
  float* out;
  int count;
  float offset;
} CastArgs;

typedef struct {
  const float* x;
  const int* rows;
  float* out;
  int cols;
} GatherArgs;

typedef struct {
  const int* positions;
  const double* turns;  // rotations per position, for each pair of a head
  float* out;           // per token: `pairs` cosines, then as many sines
  int pairs;
  float magnitude;
} AnglesArgs;

// One layer's share of the cache. A page holds each head's keys, then each head's values, in
// float16, with heads padded to a multiple of 16.
typedef struct {
  unsigned short* data;
  const int* positions;  // per token
  const int* sequences;  // per token: its row of `table`
  const int* table;
  long long page_stride;
  int table_stride;
  int heads, kv_heads, head_size;
} PagedCache;

typedef struct {
  PagedCache cache;
  float* qkv;  // per token: the query heads, the key heads, the value heads
  const float* angles;
  const float* q_norm;  // may be null
  const float* k_norm;  // may be null
  float epsilon;
} RotateArgs;

typedef struct {
  PagedCache cache;
  const float* qkv;
  float* out;
  float* partials;          // results of the parts of a split sequence
  unsigned* arrivals;       // zero between launches; elects the part that merges
  int first_token, tokens;  // the first is zero except on tensor cores
  int window;               // keys that a token sees, itself included
  int splits;
  int max_parts;    // room in `partials` for each head
  int task_tokens;  // CPU only
  float scale;
} AttentionArgs;

typedef struct {
  const float* logits;
  int* experts;
  float* weights;
  int count, top_k;
  int normalize;
} RouteArgs;

typedef struct {
  const int* experts;
  int* order;
  int* offsets;
  int slots, count;
} GroupArgs;

typedef struct {
  const float* y;
  const float* weights;
  float* out;
  int cols, top_k;
  float multiplier;
} CombineArgs;

typedef struct {
  float temperature;  // zero is greedy
  float top_p, min_p;
  int top_k;  // zero keeps every token
  unsigned noise[2];
} Policy;

typedef struct {
  const float* logits;
  const Policy* policies;
  int* tokens;  // -1 where a logit is not finite
  int vocab;
} SampleArgs;

// A positive logit is divided by the penalty and a negative one multiplied; then it is shifted.
typedef struct {
  int token;
  float penalty, shift;
} Adjustment;

typedef struct {
  const float* logits;
  const Adjustment* entries;  // a token appears at most once in a row's entries
  const int* starts;
  float* out;
  int vocab;
} AdjustArgs;

typedef struct {
  int token;
  float log_probability;
} Ranked;

typedef struct {
  const float* logits;
  const int* tokens;
  Ranked* out;  // per row: the chosen token, then the `top` likeliest
  int vocab, top;
} RankArgs;

typedef struct {
  const float* image;
  float* out;
  int channels, side, patch;
} PatchArgs;

typedef struct {
  const float* x;
  const float* weight;
  const float* bias;
  float* out;
  int cols;
  float epsilon;
} LayerNormArgs;
