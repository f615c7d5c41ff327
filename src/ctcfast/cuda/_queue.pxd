from libc.stdint cimport int64_t

from ctcfast.cuda._plan cimport Address


cdef class Queue:
    cpdef enter(self)
    cpdef leave(self)
    cpdef bint is_capturing(self) except -1
    cpdef upload(self, Address destination, Address source, int64_t size)
    cpdef launch(self, str dtype, int kernel, int64_t blocks, int threads, int shared_bytes, Address parameters)
