from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

from ctcfast._arguments.graph cimport Graph


cdef extern from "simd/kernels.hpp" namespace "ctcfast" nogil:
    const int kBlock

    cppclass Kernels

    struct Workspace:
        pass

    Workspace thread_workspace()

    enum Dtype:
        kFloat16, kBfloat16, kFloat32, kFloat64

    enum Status:
        kDone, kNeedsDouble, kPosteriorsInDoubt, kOutOfMemory, kStopped

    struct Matrix:
        char* data
        int64_t frame_stride, class_stride, frames
        Dtype dtype

    struct Job:  # which starts with the options
        int64_t classes
        int32_t blank
        bint use_softmax, detects_rounding, bypass_cache, in_place
        bint prunes
        int64_t budget
        const Kernels* own
        int32_t stop

    struct Item:
        Matrix logits
        int64_t frames
        const int32_t* labels
        const uint8_t* repeats
        int64_t length, min_frames
        const Graph* graph
        const double* denominators

    struct Gradient:
        Matrix matrix
        double factor
        bint has_softmax, is_table

    int64_t table_size(int64_t frames, int64_t columns)

    struct Candidate:
        const Item* item
        const char* posteriors
        double loss, factor

    struct Mixture:
        Gradient grad
        const Candidate* candidates
        int64_t count

    bint is_short(const Item&)

    struct Member:
        const Item* item
        const Gradient* grad
        double loss
        Status status

    struct Token:
        int64_t label

    struct Path:
        int64_t* classes
        char* scores
        Token* tokens
        int64_t* token_count

    enum Pause:
        pass

    struct Script:
        const Pause* pauses
        const double* scores
        double skip_cost
        int32_t* states

    struct ClassTable:
        double* entries
        int64_t frames

    int64_t padded_frames(int64_t frames)
    int64_t entries_size(const ClassTable&, int64_t classes)
    int64_t prefix_size(const ClassTable&)

    struct TablePart:
        ClassTable table
        int64_t begin, end

    struct Prefix:
        const int32_t* labels
        int64_t length
        double* state
        double* parent
        const int64_t* candidates
        char* scores

    struct Prefixes:
        ClassTable table
        const Prefix* all
        int64_t count, begin, end
        Dtype dtype

    struct Edits:
        ClassTable table
        double offset
        int64_t begin, end
        double* substitutions
        double* insertions

    cppclass Handover:
        void close()
        double help()
        double waited()

    cppclass Kernels:
        Status loss(const Job&, const Item&, const Gradient&, Handover&, double&) const
        Status short_losses(const Job&, Member*, int64_t) const
        Status find_denominators(const Job&, const Item&, double*, Workspace) const
        Status mix_candidates(const Job&, const Item&, const Mixture&) const
        Status graph_loss(const Job&, const Item&, const Gradient&, double&) const
        Status find_graph_path(const Job&, const Item&, const Path&, double&) const
        Status find_path(const Job&, const Item&, const Path&, double&) const
        Status monotonic_path(const Job&, const Item&, const Path&, double&) const
        Status text_path(const Job&, const Item&, const Script&) const
        Status score_path(const Job&, const Item&, const Path&, double&) const
        Status log_softmax(const Job&, const Item&, const Matrix&) const
        Status greedy_path(const Job&, const Item&, const Path&) const
        Status tabulate(const Job&, const Item&, const TablePart&, double&) const
        Status extend_prefixes(const Job&, const Prefixes&) const
        Status score_prefixes(const Job&, const Prefixes&) const
        Status score_edits(const Job&, const Item&, const Edits&) const

    cppclass InstructionSet:
        const char* name
        Kernels in_float32, in_float64
        const Kernels* in_unbiased_float32

    vector[InstructionSet] supported_sets() except +
