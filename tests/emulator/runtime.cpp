// Runs a kernel one block at a time. Each warp runs as far ahead of the others as the barriers let it.
#include <link.h>
#include <setjmp.h>
#include <signal.h>
#include <ucontext.h>

#include <numeric>
#include <random>
#include <vector>

#include "cuda.h"

Dimension threadIdx, blockIdx, blockDim, gridDim;

namespace {

enum Order { kForward, kReverse, kRandom };
enum Wait { kNotWaiting, kForWarp, kForBlock, kFinished };

struct Fiber {
  jmp_buf context;
  Wait wait;
  int line;
  std::uint64_t offered, published;
  char stack[64 << 10];
};

Fiber fibers[1024];
unsigned started;  // fibers are made once, and wait between launches
jmp_buf scheduler;
sigjmp_buf on_failure;
const char* failure;
void (*run_thread)(const void*, const void*);
const void *kernel, *argument;
Order order;
std::minstd_rand generator;

[[noreturn]] void fail(const char* reason) {
  failure = reason;
  started = 0;
  siglongjmp(on_failure, 1);
}

void pause(Wait wait, int line) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.wait = wait, fiber.line = line;
  if (!_setjmp(fiber.context)) _longjmp(scheduler, 1);
}

__attribute__((noinline)) void resume(unsigned thread) {
  threadIdx.x = thread;
  if (!_setjmp(scheduler)) _longjmp(fibers[thread].context, 1);
}

void fiber_main() {
  for (;;) pause(kFinished, 0), run_thread(kernel, argument);
}

void start_fiber() {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {fibers[started].stack, 0, sizeof fibers[started].stack};
  makecontext(&context, fiber_main, 0);
  threadIdx.x = started++;
  if (!_setjmp(scheduler)) setcontext(&context);
}

std::vector<unsigned> in_order(unsigned count) {
  std::vector<unsigned> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  if (order == kReverse) std::reverse(indices.begin(), indices.end());
  if (order == kRandom) std::shuffle(indices.begin(), indices.end(), generator);
  return indices;
}

Wait common_wait(unsigned first, unsigned count) {
  for (unsigned thread = first; thread < first + count; ++thread)
    if (fibers[thread].wait != fibers[first].wait || fibers[thread].line != fibers[first].line)
      fail("threads diverged at a barrier or a shuffle");
  return fibers[first].wait;
}

void run_block() {
  do {
    for (unsigned warp : in_order(blockDim.x / 32)) {
      const std::vector<unsigned> lanes = in_order(32);
      do {
        for (unsigned lane : lanes) fibers[32 * warp + lane].published = fibers[32 * warp + lane].offered;
        for (unsigned lane : lanes) resume(32 * warp + lane);
      } while (common_wait(32 * warp, 32) == kForWarp);
    }
  } while (common_wait(0, blockDim.x) == kForBlock);
}

struct Memory {
  void* data;
  std::size_t size;
};

Memory shared_memory() {
  __shared__ volatile char anchor;
  anchor = 0;  // thread-local storage is made at its first use
  Memory found{const_cast<char*>(&anchor), 0};
  const auto search = [](dl_phdr_info* library, std::size_t, void* result) {
    Memory& found = *static_cast<Memory*>(result);
    for (const auto* part = library->dlpi_phdr; part < library->dlpi_phdr + library->dlpi_phnum; ++part)
      if (part->p_type == PT_TLS && std::uintptr_t(found.data) - std::uintptr_t(library->dlpi_tls_data) < part->p_memsz)
        return found = {library->dlpi_tls_data, part->p_memsz}, 1;
    return 0;
  };
  dl_iterate_phdr(search, &found);
  return found;
}

}  // namespace

void __syncthreads(int line) { pause(kForBlock, line); }

std::uint64_t exchange_in_warp(unsigned mask, std::uint64_t value, int source_lane, int line) {
  if (mask != ~0u) fail("only whole warps are emulated");
  fibers[threadIdx.x].offered = value;
  pause(kForWarp, line);
  return fibers[threadIdx.x / 32 * 32 + source_lane].published;
}

// Gives what went wrong, or null. `call` passes `argument_` to `kernel_`.
extern "C" const char* launch(void (*call)(const void*, const void*), const void* kernel_, const void* argument_,
                              unsigned blocks, unsigned threads, Order order_, int poison) {
  run_thread = call, kernel = kernel_, argument = argument_, order = order_, failure = nullptr;
  gridDim.x = blocks, blockDim.x = threads;
  generator.seed(1);

  constexpr int kSignals[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE};
  struct sigaction ours = {}, theirs[std::size(kSignals)];
  ours.sa_handler = [](int signal) {
    fail(signal == SIGSEGV ? "an access out of bounds" : "undefined behaviour, such as a misaligned access");
  };
  for (unsigned i = 0; i < std::size(kSignals); ++i) sigaction(kSignals[i], &ours, &theirs[i]);
  if (!sigsetjmp(on_failure, 1)) {
    while (started < threads) start_fiber();
    const Memory shared = shared_memory();
    for (unsigned block : in_order(blocks)) {
      blockIdx.x = block;
      std::memset(shared.data, poison, shared.size);
      run_block();
    }
  }
  for (unsigned i = 0; i < std::size(kSignals); ++i) sigaction(kSignals[i], &theirs[i], nullptr);
  return failure;
}
