# The start of what a DLPack capsule holds: a tensor's whole layout, for one call into PyTorch.
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t


cdef enum:
    ON_CPU = 1
    INT = 0
    FLOAT = 2
    BFLOAT = 4

cdef struct Layout:
    char* data
    int32_t device_type, device_index
    int32_t rank
    uint8_t kind, bits
    uint16_t lanes
    const int64_t* shape
    const int64_t* strides  # in elements
    uint64_t offset  # in bytes
