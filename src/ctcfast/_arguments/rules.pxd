# The rules for one label, loss or frame, for every reader that is compiled.
from libc.math cimport INFINITY, ldexp
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t
from libc.string cimport memcpy


cdef inline bint is_label(int64_t value, int64_t last_class, int64_t blank) noexcept nogil:
    return 0 <= value <= last_class and value != blank


cdef inline int64_t fewest_frames(const int32_t* labels, int64_t length) noexcept nogil:
    """A label that repeats the one before needs a blank between."""
    cdef int64_t at, frames = length
    for at in range(1, length):
        frames += labels[at] == labels[at - 1]
    return frames


cdef inline double factor_of(double weight, int64_t length, bint per_label, double denominator) noexcept nogil:
    return weight / (length if per_label and length else 1) / denominator


cdef inline double term_of(double loss, double factor, bint zero_infinity) noexcept nogil:
    """It selects 0 rather than multiply by it: 0 * inf is NaN."""
    return (0 if factor == 0 or (zero_infinity and loss == INFINITY) else loss) * factor


cdef inline double score_at(const char* address, int dtype) noexcept nogil:
    """`dtype` is a place in FLOAT_TYPES. A float16 that isn't finite comes as a large number."""
    cdef uint16_t half = 0
    cdef uint32_t bits
    cdef float single = 0
    cdef double wide = 0
    if dtype == 3:
        memcpy(&wide, address, 8)
        return wide
    if dtype == 2:
        memcpy(&single, address, 4)
        return single
    memcpy(&half, address, 2)
    if dtype == 1:
        bits = <uint32_t> half << 16
        memcpy(&single, &bits, 4)
        return single
    bits = half >> 10 & 31
    wide = ldexp((half & 1023) + 1024, <int> bits - 25) if bits else ldexp(half & 1023, -24)
    return -wide if half >> 15 else wide


cdef inline bint holds_probabilities(const char* frame, int64_t classes, int64_t stride, int dtype) noexcept nogil:
    """Whether a frame has several classes, is non-negative, and sums to 1 within the rounding of bfloat16."""
    cdef double score, total = 0, tolerance = 5e-3
    cdef int64_t index
    for index in range(classes):
        score = score_at(frame + index * stride, dtype)
        total += score
        if not (score >= 0 and total <= 1 + tolerance):
            return False
    return classes > 1 and total >= 1 - tolerance
