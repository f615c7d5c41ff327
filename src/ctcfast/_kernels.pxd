from libc.stdint cimport int32_t, int64_t


cdef extern from "simd/kernels.hpp" namespace "ctcfast" nogil:
    const int kBlock

    enum Dtype:
        kFloat16, kBfloat16, kFloat32, kFloat64

    enum Status:
        kDone, kNeedsDouble, kPosteriorsNeedDouble, kOutOfMemory, kStopped

    enum Task:
        kForward, kWriteGrad, kLogSoftmax, kFindBestPath, kScorePath

    struct Matrix:
        char* data
        int64_t frame_stride, class_stride
        Dtype dtype

    struct Job:
        int64_t classes
        int32_t blank
        bint use_softmax, softmax_in_grad, bypass_cache
        double loss_limit
        int64_t budget
        const int32_t* stop

    struct Token:
        pass

    cppclass Handover:
        void close()
        void help()

    cppclass Item:
        Matrix logits
        int64_t frames, padded_frames
        const int32_t* labels
        int64_t length, min_frames
        Handover handover
        Matrix grad
        double factor
        char* state
        int64_t* path
        char* frame_scores
        Token* tokens
        double loss

    ctypedef Status (*Kernel)(Task, const Job&, Item&) noexcept nogil

    struct InstructionSet:
        const char* name
        bint supported
        Kernel in_float32, in_float64

    const InstructionSet* instruction_set(int index)
    int openmp_version()
    int openmp_threads()
    int openmp_processors()
