"""What the launcher asks of a stream. It is a compiled class, so that a call of CuPy's queue is a call in C."""


cdef class Queue:
    """Nothing here waits for the GPU."""

    def __enter__(self):
        self.enter()
        return self

    def __exit__(self, kind, error, traceback):
        self.leave()

    cpdef enter(self):
        """Makes the GPU current, until `leave`."""
        raise NotImplementedError

    cpdef leave(self):
        raise NotImplementedError

    cpdef bint is_capturing(self) except -1:
        raise NotImplementedError

    cpdef upload(self, Address destination, Address source, int64_t size):
        """The source is free again when this returns."""
        raise NotImplementedError

    cpdef launch(self, str dtype, int kernel, int64_t blocks, int threads, int shared_bytes, Address parameters):
        """`kernel` is a place in KERNELS, and `parameters` the address of the address of its one argument."""
        raise NotImplementedError
