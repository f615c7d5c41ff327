// As much of CUDA's driver and runtime as CuPy needs, over host memory and the emulator. There are two GPUs.
// Work on a stream is put off until something waits for it, so work that went to the wrong stream comes out wrong.
#include <sys/mman.h>

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace {

enum Status {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kInvalidDevice = 101,
  kInvalidContext = 201,
  kInvalidHandle = 400,
  kNotReady = 600,
  kLaunchFailed = 719,
  kNotWhileCapturing = 900,
};
constexpr int kDevices = 2, kHost = -1, kPinned = -2;
constexpr std::size_t kMostBytes = std::size_t(1) << 32, kMostBytesWithoutAWait = 1 << 16;

using Work = std::function<void()>;
using Graph = std::vector<Work>;

struct Stream {
  int device;
  bool is_blocking;
  std::deque<Work> pending;
  std::uint64_t queued = 0, done = 0;
  Graph* captured = nullptr;
};

struct Event {
  Stream* stream = nullptr;
  std::uint64_t place = 0;
};

struct Module {
  int device;
  bool is_loaded = true;
};

// `launch` is that of the emulator's runtime, and takes `call` and `kernel`.
struct Function {
  const char* (*launch)(void*, void*, const void*, unsigned, unsigned, unsigned, int, int);
  void *call, *kernel;
  std::size_t argument_size;
  const Module* module;
};

struct Block {
  std::size_t size;
  int place;  // a device, or kPinned
};

std::recursive_mutex mutex;
using Lock = std::lock_guard<std::recursive_mutex>;
thread_local int current_device;
thread_local bool has_context;
thread_local std::vector<int> contexts_below;  // a context is its device plus 1
std::map<const char*, Block> blocks;
std::set<Stream*> streams;
Status failure = kSuccess;  // of work that has been run, until a wait reports it

}  // namespace

extern "C" {

struct {
  long launches, uploads, downloads, waits, allocations;
} counts;
int skips_work;  // for timing the host
void (*find_function)(Function*, const Module*, const char* name);

}  // extern "C"

namespace {

int place_of(const void* address) {
  auto after = blocks.upper_bound(static_cast<const char*>(address));
  if (after == blocks.begin()) return kHost;
  const auto& [start, block] = *--after;
  return address < start + block.size ? block.place : kHost;
}

Status allocate(void** address, std::size_t size, int place) {
  const Lock lock(mutex);
  if (size > kMostBytes) return kOutOfMemory;
  *address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (*address == MAP_FAILED) return kOutOfMemory;
  std::memset(*address, 0xff, size);
  blocks[static_cast<char*>(*address)] = {size, place};
  has_context = true, ++counts.allocations;
  return kSuccess;
}

void run(Stream& stream) {
  for (; !stream.pending.empty(); stream.pending.pop_front(), ++stream.done) stream.pending.front()();
}

// The default stream, which is null, runs its work at once, after that of the blocking streams.
void submit(Stream* stream, Work work) {
  if (!stream) {
    for (Stream* other : streams)
      if (other->is_blocking && other->device == current_device) run(*other);
    work();
  } else if (stream->captured) {
    stream->captured->push_back(std::move(work));
  } else {
    stream->pending.push_back(std::move(work)), ++stream->queued;
  }
}

Status wait(Stream* stream) {
  if (stream && stream->captured) return kNotWhileCapturing;
  ++counts.waits;
  if (stream) run(*stream);
  else submit(nullptr, [] {});
  const Status status = failure;
  failure = kSuccess;
  return status;
}

}  // namespace

extern "C" {

int cudaDriverGetVersion(int* version) { return *version = 13000, kSuccess; }
int cudaGetDeviceCount(int* count) { return *count = kDevices, kSuccess; }
int cudaGetDevice(int* device) { return *device = current_device, kSuccess; }
int cudaGetLastError() { return kSuccess; }

int cudaSetDevice(int device) {
  if (device < 0 || device >= kDevices) return kInvalidDevice;
  current_device = device, has_context = true;
  return kSuccess;
}

// Compute capability 9.0, and no optional feature.
int cudaDeviceGetAttribute(int* value, int attribute, int) { return *value = attribute == 75 ? 9 : 0, kSuccess; }

int cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  *free = *total = kMostBytes, has_context = true;
  return kSuccess;
}

int cudaMalloc(void** address, std::size_t size) { return allocate(address, size, current_device); }
int cudaHostAlloc(void** address, std::size_t size, unsigned) { return allocate(address, size, kPinned); }

int cudaDeviceSynchronize() {
  const Lock lock(mutex);
  for (Stream* stream : streams)
    if (stream->device == current_device) run(*stream);
  return wait(nullptr);
}

int cudaFree(void* address) {
  const Lock lock(mutex);
  const auto block = blocks.find(static_cast<char*>(address));
  if (block == blocks.end()) return address ? kInvalidValue : kSuccess;
  for (Stream* stream : streams) run(*stream);
  munmap(address, block->second.size);
  blocks.erase(block);
  return wait(nullptr);
}
int cudaFreeHost(void* address) { return cudaFree(address); }

int cudaPointerGetAttributes(void* result, void* address) {
  const Lock lock(mutex);
  const int place = place_of(address);
  struct Attributes {
    int type, device;
    void *on_device, *on_host;
  };
  *static_cast<Attributes*>(result) = {place == kHost ? 0 : place == kPinned ? 1 : 2, place < 0 ? 0 : place, address};
  return kSuccess;
}

int cudaStreamCreateWithFlags(Stream** stream, unsigned is_non_blocking) {
  const Lock lock(mutex);
  streams.insert(*stream = new Stream{current_device, !is_non_blocking});
  return kSuccess;
}
int cudaStreamCreate(Stream** stream) { return cudaStreamCreateWithFlags(stream, 0); }
int cudaStreamCreateWithPriority(Stream** stream, unsigned flags, int) {
  return cudaStreamCreateWithFlags(stream, flags);
}

// Events may still point to it, so it stays.
int cudaStreamDestroy(Stream* stream) {
  const Lock lock(mutex);
  return run(*stream), kSuccess;
}

int cudaStreamQuery(Stream* stream) { return stream && stream->done < stream->queued ? kNotReady : kSuccess; }

int cudaStreamSynchronize(Stream* stream) {
  const Lock lock(mutex);
  return wait(stream);
}

int cudaStreamIsCapturing(Stream* stream, int* status) { return *status = stream && stream->captured, kSuccess; }
int cudaStreamBeginCapture(Stream* stream, int) { return stream->captured = new Graph, kSuccess; }

int cudaStreamEndCapture(Stream* stream, Graph** graph) {
  *graph = stream->captured, stream->captured = nullptr;
  return kSuccess;
}

int cudaGraphInstantiate(Graph** copy, Graph* graph) { return *copy = new Graph(*graph), kSuccess; }
int cudaGraphDestroy(Graph* graph) { return delete graph, kSuccess; }
int cudaGraphExecDestroy(Graph* graph) { return delete graph, kSuccess; }

int cudaGraphLaunch(Graph* graph, Stream* stream) {
  const Lock lock(mutex);
  for (const Work& work : *graph) submit(stream, work);
  return kSuccess;
}

int cudaEventCreateWithFlags(Event** event, unsigned) { return *event = new Event, kSuccess; }
int cudaEventDestroy(Event* event) { return delete event, kSuccess; }
int cudaEventRecord(Event* event, Stream* stream) { return *event = {stream, stream ? stream->queued : 0}, kSuccess; }
int cudaEventQuery(Event* event) { return event->stream && event->stream->done < event->place ? kNotReady : kSuccess; }

int cudaMemcpyAsync(void* to, const void* from, std::size_t size, int, Stream* stream) {
  const Lock lock(mutex);
  const bool is_download = place_of(to) < 0 && place_of(from) >= 0;
  counts.uploads += place_of(from) < 0, counts.downloads += is_download;
  // Ordinary memory is read at once, except by a graph. Pinned memory is read when the stream gets there.
  if (place_of(from) == kHost && stream && !stream->captured) {
    if (size > kMostBytesWithoutAWait) wait(stream);
    const std::string bytes(static_cast<const char*>(from), size);
    return submit(stream, [=] { bytes.copy(static_cast<char*>(to), size); }), kSuccess;
  }
  submit(stream, [=] { std::memmove(to, from, size); });
  return is_download && place_of(to) == kHost ? wait(stream) : kSuccess;
}

int cudaMemcpy(void* to, const void* from, std::size_t size, int kind) {
  return cudaMemcpyAsync(to, from, size, kind, nullptr);
}

int cudaMemsetAsync(void* to, int value, std::size_t size, Stream* stream) {
  const Lock lock(mutex);
  return submit(stream, [=] { std::memset(to, value, size); }), kSuccess;
}

int cuGetErrorName(int, const char** name) { return *name = "CUDA_ERROR", kSuccess; }
int cuGetErrorString(int, const char** text) { return *text = "the stand-in refused it", kSuccess; }
int cuCtxGetCurrent(std::intptr_t* context) { return *context = has_context ? current_device + 1 : 0, kSuccess; }

int cuStreamGetCtx(Stream* stream, std::intptr_t* context) {
  return stream ? (*context = stream->device + 1, kSuccess) : cuCtxGetCurrent(context);
}

int cuCtxPushCurrent_v2(std::intptr_t context) {
  contexts_below.push_back(has_context ? current_device + 1 : 0);
  return cudaSetDevice(context - 1);
}

int cuCtxPopCurrent_v2(std::intptr_t* context) {
  if (contexts_below.empty()) return kInvalidContext;
  cuCtxGetCurrent(context);
  has_context = contexts_below.back(), current_device = has_context ? contexts_below.back() - 1 : 0;
  return contexts_below.pop_back(), kSuccess;
}

int cuModuleLoadData(Module** module, const void*) {
  if (!has_context) return kInvalidContext;
  return *module = new Module{current_device}, kSuccess;
}
int cuModuleUnload(Module* module) { return module->is_loaded = false, kSuccess; }

int cuModuleGetFunction(Function** function, Module* module, const char* name) {
  *function = new Function{};
  find_function(*function, module, name);
  (*function)->module = module;
  return (*function)->kernel ? kSuccess : kInvalidHandle;
}

int cuLaunchKernel(const Function* function, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned,
                   unsigned shared_bytes, Stream* stream, const char** parameters, void**) {
  const Lock lock(mutex);
  if (!has_context) return kInvalidContext;
  if (!function->module->is_loaded || function->module->device != current_device) return kInvalidHandle;
  if (stream && stream->device != current_device) return kInvalidHandle;
  ++counts.launches;
  if (skips_work) return kSuccess;
  const std::vector<char> argument(parameters[0], parameters[0] + function->argument_size);
  submit(stream, [=] {
    const char* fault = function->launch(function->call, function->kernel, argument.data(), blocks, threads,
                                         shared_bytes, /* in a random order */ 2, /* poison */ 0xff);
    if (fault) std::fprintf(stderr, "a kernel failed: %s\n", fault), failure = kLaunchFailed;
  });
  return kSuccess;
}

}  // extern "C"
