// Runs a kernel one block at a time. Each warp runs as far ahead of the others as the barriers let it.
#include <link.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include <numeric>
#include <random>
#include <vector>

#include "cuda.h"

Dimension threadIdx, blockIdx, blockDim, gridDim;
void* dynamic_shared;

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

// Floats too small to be normal count as 0 while this lives, as they do under CuPy's options.
struct FlushToZero {
#ifdef __x86_64__
  const unsigned before = _mm_getcsr();
  FlushToZero() { _mm_setcsr(before | 0x8040); }
  ~FlushToZero() { _mm_setcsr(before); }
#endif
};

// Shared memory whose size is given at the launch. It ends at a page that can't be touched.
void* place_dynamic_shared(unsigned size) {
  constexpr std::size_t kRoom = 64 << 10;
  static char* const end = [] {
    char* start = static_cast<char*>(mmap(nullptr, 2 * kRoom, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(start, kRoom, PROT_READ | PROT_WRITE);
    return start + kRoom;
  }();
  return end - size;
}

}  // namespace

void __syncthreads(int line) { pause(kForBlock, line); }

std::uint64_t exchange_in_warp(unsigned mask, std::uint64_t value, int source_lane, int line) {
  if (mask != ~0u) fail("only whole warps are emulated");
  fibers[threadIdx.x].offered = value;
  pause(kForWarp, line);
  return fibers[threadIdx.x / 32 * 32 + source_lane].published;
}

unsigned __ballot_sync(unsigned mask, int predicate, int line) {
  exchange_in_warp(mask, predicate != 0, 0, line);
  unsigned bits = 0;
  for (unsigned lane = 0; lane < 32; ++lane) bits |= fibers[threadIdx.x / 32 * 32 + lane].published << lane;
  return bits;
}

// Gives what went wrong, or null. `call` passes `argument_` to `kernel_`.
extern "C" const char* launch(void (*call)(const void*, const void*), const void* kernel_, const void* argument_,
                              unsigned blocks, unsigned threads, unsigned shared_bytes, Order order_, int poison) {
  if (!blocks || blocks >> 31 || !threads || threads > 1024 || threads % 32 || shared_bytes > 48 << 10)
    return "a launch of a size that a GPU refuses";
  [[maybe_unused]] const FlushToZero flush_to_zero;
  dynamic_shared = place_dynamic_shared(shared_bytes);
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
      std::memset(dynamic_shared, poison, shared_bytes);
      run_block();
    }
  }
  for (unsigned i = 0; i < std::size(kSignals); ++i) sigaction(kSignals[i], &theirs[i], nullptr);
  return failure;
}
