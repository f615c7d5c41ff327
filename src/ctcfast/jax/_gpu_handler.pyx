"""What XLA calls on an NVIDIA GPU. It queues the kernels on XLA's stream, and never waits or takes the GIL.

The arguments are int32 labels, frame counts and label counts, which stay unchecked, and float32 or float64 logits. All
axes in front of an item's are its batch. The one attribute starts with the bytes of the `Options`. The results are the
losses, the gradient if it is wanted, and the workspace.
"""

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from ctcfast._arguments.options cimport Options
from ctcfast._arguments.views cimport FLOAT, SIGNED, Logits, View
from ctcfast.cuda._native cimport launch
from ctcfast.cuda._plan cimport Address, Plan, make_room_for_any, numbers_of, place_workspace, plan_loss, set_rows
from ctcfast.jax._abi cimport *
from ctcfast.jax._frame cimport answered_for_version, count_items, new_error, view_of, width_of

cnp.import_array()


def capsule():
    """The handler."""
    return PyCapsule_New(<void*> handle, NULL, NULL)


def workspace_size(cnp.ndarray request, int bits, items, frames, classes, labels, bint with_grad):
    cdef Plan plan
    cdef View scores = view_of(NULL, 3, FLOAT, bits, items, frames, classes)
    make_plan(&plan, request.data, scores, &scores if with_grad else <View*> NULL, labels)
    return plan.workspace_size


cdef void make_plan(Plan* plan, const void* options, View scores, const View* grad, int64_t labels) noexcept nogil:
    """Its sizes follow from the shapes alone."""
    cdef Logits logits = Logits(&scores, scores.shape[0], scores.shape[2], False, False), grads = logits
    grads.views = grad
    memset(plan, 0, sizeof(Plan))
    memcpy(&plan.call.options, options, sizeof(Options))
    plan.call.softmax_in_grad, plan.call.denominator = plan.call.options.use_softmax, 1
    set_rows(plan, &logits, &grads if grad else <Logits*> NULL)
    make_room_for_any(plan, labels)
    plan_loss(plan, False)


cdef const char* compute(const CallFrame* frame, void* stream) noexcept nogil:
    """Gives what went wrong, or NULL."""
    cdef Buffer** given = frame.arguments.buffers
    cdef Buffer** results = frame.results.buffers
    cdef Buffer* workspace = results[frame.results.size - 1]
    cdef int64_t items = count_items(given[0]), labels = width_of(given[0]), frames = given[3].shape[given[3].rank - 2]
    cdef int bits = 64 if given[3].dtype == FLOAT64 else 32
    cdef View scores = view_of(given[3].data, 3, FLOAT, bits, items, frames, width_of(given[3])), grad = scores
    grad.data = results[1].data

    cdef Plan plan
    make_plan(&plan, frame.attributes.values[0].data, scores, &grad if frame.results.size > 2 else <View*> NULL, labels)
    if plan.workspace_size > width_of(workspace):
        return "the CTC loss was given too small a workspace"
    place_workspace(&plan, <Address> workspace.data)
    plan.call.targets = numbers_of(view_of(given[0].data, 2, SIGNED, 32, 1, items, labels), True)
    plan.call.input_lengths = numbers_of(view_of(given[1].data, 1, SIGNED, 32, 1, 1, items), False)
    plan.call.target_lengths = numbers_of(view_of(given[2].data, 1, SIGNED, 32, 1, 1, items), False)
    plan.call.result = <Address> results[0].data
    return launch(&plan, stream)


cdef void* handle(CallFrame* frame) noexcept nogil:
    """Gives an error, or NULL."""
    if answered_for_version(frame, MAJOR_VERSION, MINOR_VERSION):
        return NULL
    cdef StreamArguments asked = StreamArguments(Header(sizeof(StreamArguments), NULL), frame.context, NULL)
    cdef void* error = frame.api.get_stream(&asked)
    if error:
        return error
    cdef const char* fault = compute(frame, asked.stream)
    return new_error(frame, fault, INTERNAL) if fault else <void*> NULL
