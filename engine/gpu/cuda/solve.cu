// Solves with the factors from factor.cu, and refines until each solution passes or stops gaining,
// by the rules of solvers/checks/residuals.py, whose names and constants come through judging.py.
// A block has one column of `width` members. The column past the last is the probe, which tests the
// matrices. Members that fail become `suspects`.

INLINE f64 combined(int kind, f64 a, f64 b) { return kind > LARGEST ? a + b : a < b ? b : a; }
INLINE f64 scaled(f64 x, f64 factor) { return x * factor; }
INLINE Complex<f64> scaled(Complex<f64> z, f64 factor) { return {z.re * factor, z.im * factor}; }

// Sum i has the terms from ends[i] to ends[i + 1]. Each is the place of an entry, and of a row of x.
struct Sums {
  const i32 *ends, *terms;
};

// A thread's place among those that share a member. A row of a vector is `width` from the next.
struct Team {
  i64 width, worker, workers;

  // A step is a sum's row of x; its row of b, or -1 to go on from x; and its pivot's place, or -1.
  INLINE void substitute(i64 stages, const i32* starts, const i32* steps, Sums sums,
                         const T* factors, T* x, const T* b) const {
    for (i64 stage = 0; stage < stages; stage++) {
      const i64 last = starts[stage + 1];
      for (i64 step = starts[stage] + worker; step < last; step += workers) {
        const i64 row = steps[3 * step], source = steps[3 * step + 1], pivot = steps[3 * step + 2];
        const i64 end = sums.ends[step + 1];
        T sum = source < 0 ? x[row * width] : b[source * width];
#pragma unroll 4
        for (i64 term = sums.ends[step]; term < end; term++) {
          const T entry = conjugate_if(ADJOINT, factors[sums.terms[2 * term] * width]);
          sum = multiply_add(-entry, x[sums.terms[2 * term + 1] * width], sum);
        }
        if (pivot >= 0) sum = multiply_add(conjugate_if(ADJOINT, factors[pivot * width]), sum, T{});
        x[row * width] = sum;
      }
      __syncthreads();
    }
  }

  // Each thread gets its member's measures.
  INLINE void combine(f64* measures) const {
    __shared__ f64 table[MEASURES][THREADS];
    for (int kind = 0; kind < MEASURES; kind++) table[kind][threadIdx.x] = measures[kind];
    __syncthreads();
    for (u32 half = THREADS / 2; half >= width; half /= 2) {
      for (int kind = 0; kind < MEASURES && threadIdx.x < half; kind++) {
        f64* own = &table[kind][threadIdx.x];
        *own = combined(kind, *own, own[half]);
      }
      __syncthreads();
    }
    const u32 lane = threadIdx.x % u32(width);
    for (int kind = 0; kind < MEASURES; kind++) measures[kind] = table[kind][lane];
  }
};

KERNEL run(TURN, i64 side, i64 members, i64 width, i64 pairs, i64 columns, i64 probes,
           i64 is_narrow, i64 stages, In<i32> starts, In<i32> steps, In<i32> step_ends,
           In<i32> step_terms, In<i32> lines, In<i32> offsets, In<i32> others, In<i32> places,
           In<T> noise, In<f64> limits, T* scratch, Out<T> out, bool* suspects, In<T> b,
           In<T> values, In<T> all_factors) {
  ONLY_IN_TURN;
  const Team team{width, threadIdx.x / u32(width), THREADS / u32(width)};
  const i64 group = blockIdx.x / (columns + probes), column = blockIdx.x % (columns + probes);
  const i64 lane = threadIdx.x % u32(width), own = group * width + lane, vector = side * width;
  const i64 member = own < members ? own : members - 1;
  const bool is_probe = column == columns;
  const T *factors = all_factors + group * 2 * pairs * width + lane, *entries = values + member;
  T *given = scratch + i64(blockIdx.x) * VECTORS * vector + lane, *x = given + vector;
  const Sums sums{step_ends, step_terms};

  for (i64 number = team.worker; number < side; number += team.workers) {
    if (!is_probe) {
      given[number * width] = b[(number * columns + column) * members + member];
      continue;
    }
    f64 weight = 0;
    for (i64 term = offsets[lines[number]]; term < offsets[lines[number] + 1]; term++) {
      weight += size_of(entries[places[term] * members]);
    }
    given[lines[number] * width] = scaled(noise[lines[number]], weight);
  }
  __syncthreads();
  team.substitute(stages, starts, steps, sums, factors, x, given);

  if constexpr (CHECKS) {
    __shared__ bool again;
    T *left = x + vector, *change = left + vector;
    f64 previous = 0, negligible = 0;
    bool is_active = true;
    for (int step = 0;; step++) {
      f64 measures[MEASURES] = {};
      for (i64 number = team.worker; number < side; number += team.workers) {
        const i64 at = lines[number] * width, end = offsets[lines[number] + 1];
        T remainder = given[at], part{};
        f64 weight = 0, total = 0;
        for (i64 term = offsets[lines[number]]; term < end; term++) {
          const T entry = conjugate_if(ADJOINT, entries[places[term] * members]);
          const T unknown = x[others[term] * width];
          part = multiply_add(-entry, unknown, part);
          if (term % LONG_LINE == 0) remainder = remainder + part, part = T{};
          weight += size_of(entry);
          total += size_of(entry) * size_of(unknown);
        }
        left[at] = remainder = remainder + part;
        const f64 right = size_of(given[at]), slack = right == 0 ? weight * negligible : 0;
        const f64 residual = size_of(remainder) + (is_probe ? total * limits[EPSILON] : 0);
        const f64 scale = is_probe ? right : total + right + limits[TINY] + slack;
        const f64 error = residual / scale;
        f64 found[MEASURES];
        found[ERROR] = error, found[RESIDUAL] = residual, found[SCALE] = scale;
        found[LARGEST] = size_of(x[at]), found[SQUARES] = error * error;
        found[TERMS] = total, found[GIVEN] = right;
#pragma unroll
        for (int kind = 0; kind < MEASURES; kind++) {
          measures[kind] = combined(kind, measures[kind], found[kind]);
        }
      }
      if (threadIdx.x == 0) again = false;
      team.combine(measures);

      const f64 norm = sqrt(measures[SQUARES]);  // it keeps NaN, which maxima lose
      const f64 whole = measures[RESIDUAL] / measures[SCALE] / limits[TOLERANCE];
      const f64 backward = combined(ERROR, whole, measures[ERROR] / limits[ENTRYWISE]) + norm * 0;
      const f64 error = is_probe ? norm / limits[PROBE_RESIDUAL] : backward;
      const bool may_gain = step ? error * limits[GAIN] < previous : error - error == 0;
      is_active = is_active && error > 1 && may_gain && step < REFINEMENTS;
      previous = error;
      if (is_active) again = true, negligible = measures[LARGEST] * limits[NEGLIGIBLE];
      __syncthreads();
      if (!again) {
        const bool is_blurred = is_narrow && measures[TERMS] * limits[ROUNDING] > measures[GIVEN];
        const bool suits_type = measures[LARGEST] <= limits[MOST] && !is_blurred;
        if (team.worker == 0 && !(error <= 1 && (is_probe || suits_type))) {
          suspects[member] = suspects[members] = true;
        }
        break;
      }
      team.substitute(stages, starts, steps, sums, factors, change, left);
      for (i64 row = team.worker; row < side && is_active; row += team.workers) {
        x[row * width] = x[row * width] + change[row * width];
      }
      __syncthreads();
    }
  }
  for (i64 row = team.worker; row < side && !is_probe && own < members; row += team.workers) {
    out[(row * columns + column) * members + member] = x[row * width];
  }
}
