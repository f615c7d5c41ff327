# As much of XLA's foreign function interface as the handlers read, in version 0.1 of its binary layout.
# With these, building needs nothing of JAX. XLA's `c_api.h`, which jaxlib installs, describes them.
from libc.stdint cimport int64_t, uint32_t


cdef enum:
    MAJOR_VERSION = 0
    MINOR_VERSION = 1
    METADATA_EXTENSION = 1
    FLOAT64 = 12
    RESOURCE_EXHAUSTED = 8
    INTERNAL = 13

cdef struct Header:
    size_t struct_size
    Extension* extension

cdef struct Version:
    Header header
    int major, minor

cdef struct Metadata:
    size_t struct_size
    Version version
    uint32_t traits

cdef struct Extension:
    size_t struct_size
    int kind
    Extension* next
    Metadata* metadata  # if it is of that kind

cdef struct ErrorArguments:
    Header header
    const char* message
    int code

cdef struct StreamArguments:
    Header header
    void* context
    void* stream  # the answer

cdef struct Api:
    Header header
    Version version
    void* internal
    void* (*create_error)(ErrorArguments*) noexcept nogil
    void* unused[3]
    void* (*get_stream)(StreamArguments*) noexcept nogil

cdef struct Buffer:
    Header header
    int dtype
    char* data
    int64_t rank
    int64_t* shape

cdef struct Buffers:
    Header header
    int64_t size
    int* kinds
    Buffer** buffers

cdef struct Array:
    int dtype
    size_t size
    const void* data

cdef struct Attributes:
    Header header
    int64_t size
    int* kinds
    void* names
    Array** values

cdef struct CallFrame:
    Header header
    const Api* api
    void* context
    int stage
    Buffers arguments, results
    Attributes attributes
