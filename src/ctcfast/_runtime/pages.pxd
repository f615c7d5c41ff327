cdef extern from "_runtime/pages.hpp" namespace "ctcfast" nogil:
    enum Advice:
        kPreferHuge, kWillFill, kOffer

    void advise(void* data, size_t size, Advice)
