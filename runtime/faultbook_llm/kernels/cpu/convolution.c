// The short causal convolution of every recurrent block.
#define WIDEST_VECTORS
#include "simd.h"
// After simd.h, which defines INLINE.
#include "recurrent.h"

// A task is CONVOLVED_TOKENS tokens by CONVOLVED_CHANNELS channels, whose sums stay in the cache
// while the taps are added in turn.
KERNEL(convolve, ConvolveArgs) {
  const RecurrentState* s = &args->state;
  int channels = args->channels, taps = args->taps, slabs = ceil_div(channels, CONVOLVED_CHANNELS);
  int first = task / slabs * CONVOLVED_TOKENS, tokens = min(CONVOLVED_TOKENS, s->tokens - first);
  int c = task % slabs * CONVOLVED_CHANNELS, n = min(CONVOLVED_CHANNELS, channels - c);
  float weights[CONVOLVED_CHANNELS] = {0}, sums[CONVOLVED_TOKENS][CONVOLVED_CHANNELS];
  for (int tap = 0; tap < taps; tap++) {
    for (int i = 0; i < n; i++) weights[i] = args->weight[(size_t)(c + i) * taps + tap];
    for (int t = 0; t < tokens; t++) {
      Input in = earlier_input(args, first + t, taps - 1 - tap);
      float* kept = kept_input(args, first + t, tap);
      for (int i = 0; i < n; i += LANES) {
        Floats x = in.x ? load_some(in.x + c + i, n - i) : splat(0);
        if (in.by) x *= load_some(in.by + c + i, n - i);
        if (kept) store_some(kept + c + i, x, n - i);
        store(sums[t] + i, mul_add(x, load(weights + i), tap ? load(sums[t] + i) : splat(0)));
      }
    }
  }
  for (int t = 0; t < tokens; t++) {
    size_t token = first + t, at = token * args->x_stride + c;
    if (!c && !isfinite(args->x[at])) blame(&args->watch, token);
    for (int i = 0; i < n; i += LANES) {
      Floats y = load(sums[t] + i);
      if (args->bias) y += load_some(args->bias + c + i, n - i);
      y = args->gate ? y * load_some(args->gate + at + i, n - i) : silu(y);
      store_some(args->out + token * channels + c + i, y, n - i);
    }
  }
}
