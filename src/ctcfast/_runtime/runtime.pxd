cdef extern from "_runtime/pace.hpp" namespace "ctcfast" nogil:
    double wall_nanoseconds()
    double busy_nanoseconds()

    cppclass Pace:
        int allow(int, double)
        void record(int, double)
        void reset()


cdef extern from "_runtime/spare_threads.hpp" namespace "ctcfast" nogil:
    int possible_team_size(int)


cdef extern from "_runtime/openmp.hpp" namespace "ctcfast::openmp" nogil:
    const bint kPrangeWorks
    bint is_available()
    const char* library()
    int default_threads()
    int processors()
    void start_team(void (*body)(void*) noexcept nogil, void* data, int threads)
    unsigned short x87_mode()
    void set_x87_mode(unsigned short)
