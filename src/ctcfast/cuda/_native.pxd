from ctcfast.cuda._plan cimport Plan

cdef const char* launch(Plan* plan, void* stream) noexcept nogil
