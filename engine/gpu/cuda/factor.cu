// The factors of a batch, from the lists of solvers/lanes/elimination.py. A block has `width`
// members in neighbouring threads, and shares the pairs of each stage among its other threads.

INLINE f64 reciprocal(f64 x) { return 1 / x; }
INLINE Complex<f64> reciprocal(Complex<f64> z) {
  const f64 scale = 1 / size_of(z), re = z.re * scale, im = z.im * scale;  // squares may overflow
  const f64 factor = scale / (re * re + im * im);
  return {re * factor, -im * factor};
}

KERNEL run(TURN, i64 members, i64 width, i64 pairs, i64 stages, In<i32> starts, In<i32> made,
           In<i32> ends, In<i32> terms, In<i32> sources, In<i32> pivots, T* all_factors,
           In<T> values) {
  ONLY_IN_TURN;
  const u32 lane = threadIdx.x % u32(width), workers = THREADS / u32(width);
  const i64 own = blockIdx.x * width + lane, member = own < members ? own : members - 1;
  T* lowers = all_factors + blockIdx.x * 2 * pairs * width + lane;
  T* uppers = lowers + width;
  const i64 stride = 2 * width;

  for (i64 stage = 0; stage < stages; stage++) {
    const i64 last = starts[stage + 1];
    for (i64 sum = starts[stage] + threadIdx.x / u32(width); sum < last; sum += workers) {
      const i64 pair = made[sum], pivot = pivots[sum];
      const i64 below = sources[2 * pair], above = sources[2 * pair + 1];
      T lower = load_if(below >= 0, values, below * members + member);
      T upper = load_if(above >= 0, values, above * members + member);
      const i64 end = ends[sum + 1];
#pragma unroll 4
      for (i64 term = ends[sum]; term < end; term++) {
        const i64 left = terms[2 * term] * stride, right = terms[2 * term + 1] * stride;
        lower = multiply_add(-lowers[left], uppers[right], lower);
        upper = multiply_add(-uppers[left], lowers[right], upper);
      }
      lowers[pair * stride] =
          pivot == pair ? reciprocal(lower) : multiply_add(lowers[pivot * stride], lower, T{});
      uppers[pair * stride] = upper;
    }
    __syncthreads();
  }
}
