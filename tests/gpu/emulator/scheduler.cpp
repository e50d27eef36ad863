// Runs a grid on one host thread, with a fiber for each CUDA thread.
//
// A warp runs as far as it can before the next one starts, so a missing barrier gives a wrong
// result. A shuffle that only part of a warp reaches is an error.

#include <ucontext.h>

struct Dimension { unsigned x; };
enum State { READY, AT_SHUFFLE, AT_BARRIER, DONE };

constexpr unsigned WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 1 << 18;

struct Fiber {
  ucontext_t context;
  State state;
  unsigned long long offered, visible;
};

Dimension threadIdx, blockIdx, blockDim;

static Fiber fibers[MOST_THREADS];
static char stacks[MOST_THREADS][STACK_BYTES];
static ucontext_t scheduler;
static void (*kernel)(long long*);
static long long* arguments;

static void wait(State state) {
  fibers[threadIdx.x].state = state;
  swapcontext(&fibers[threadIdx.x].context, &scheduler);
}

static void live() {
  for (;;) {
    kernel(arguments);
    wait(DONE);
  }
}

static bool run_warp(Fiber* warp) {
  for (;;) {
    unsigned shuffling = 0;
    for (Fiber* fiber = warp; fiber < warp + WARP; fiber++) {
      threadIdx.x = fiber - fibers;
      if (fiber->state == READY) swapcontext(&scheduler, &fiber->context);
      shuffling += fiber->state == AT_SHUFFLE;
    }
    if (shuffling < WARP) return !shuffling;
    for (Fiber* fiber = warp; fiber < warp + WARP; fiber++) {
      fiber->visible = fiber->offered;
      fiber->state = READY;
    }
  }
}

static bool run_block() {
  for (;;) {
    unsigned waiting = 0;
    for (unsigned first = 0; first < blockDim.x; first += WARP) {
      if (!run_warp(fibers + first)) return false;
    }
    for (Fiber* fiber = fibers; fiber < fibers + blockDim.x; fiber++) {
      waiting += fiber->state == AT_BARRIER;
      fiber->state = READY;
    }
    if (waiting < blockDim.x) return !waiting;
  }
}

extern "C" void __syncthreads() { wait(AT_BARRIER); }

extern "C" unsigned long long exchange_bits(unsigned long long bits, int distance) {
  fibers[threadIdx.x].offered = bits;
  wait(AT_SHUFFLE);
  return fibers[threadIdx.x ^ distance].visible;
}

// Blocks run from last to first, as nothing may rest on their order. False: threads diverged.
extern "C" bool launch(void (*entry)(long long*), long long* args, unsigned grid, unsigned block) {
  kernel = entry, arguments = args, blockDim.x = block;
  for (unsigned thread = 0; thread < block; thread++) {
    ucontext_t& context = fibers[thread].context;
    getcontext(&context);
    context.uc_stack.ss_sp = stacks[thread];
    context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&context, live, 0);
    fibers[thread].state = READY;
  }
  for (blockIdx.x = grid; blockIdx.x--;) {
    if (!run_block()) return false;
  }
  return true;
}
