// Lets XLA's CPU call a handler that was written for a GPU: it lends the call a stream, and then waits for that.
#include <atomic>

#include "xla/ffi/api/c_api.h"

extern "C" {

int cudaStreamSynchronize(void*);

XLA_FFI_Handler* handler;
void* streams[2];  // one on each of the stand-in's GPUs, which the calls take in turns

XLA_FFI_Error* handle_with_a_stream(XLA_FFI_CallFrame* frame) {
  if (frame->extension_start) return handler(frame);
  static std::atomic<int> calls;
  XLA_FFI_Api api = *frame->api;
  api.XLA_FFI_Stream_Get = [](XLA_FFI_Stream_Get_Args* arguments) -> XLA_FFI_Error* {
    return arguments->stream = arguments->ctx, nullptr;
  };
  XLA_FFI_CallFrame lent = *frame;
  lent.api = &api, lent.ctx = static_cast<XLA_FFI_ExecutionContext*>(streams[calls++ % 2]);
  XLA_FFI_Error* const error = handler(&lent);
  cudaStreamSynchronize(lent.ctx);
  return error;
}

}  // extern "C"
