"""Runs the beam search on a batch or on a stream's chunk, without the GIL."""

import threading

import numpy as np

from .. import _cpu
from .._runtime.threads import may_hold_a_dead_team, run_interruptibly

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int64_t
from libcpp cimport bool
from libcpp.memory cimport unique_ptr
from libcpp.string cimport string
from libcpp.vector cimport vector

cimport ctcfast.search.search as cpp
from ctcfast._cpu cimport Runner, kernels_for, run_on_team, runner_without_labels
from ctcfast._decoding._parts cimport Settings
from ctcfast.simd.kernels cimport Token

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    object PyArray_Empty(int, cnp.npy_intp*, cnp.dtype, bint)


cdef cnp.dtype TOKEN = _cpu.TOKEN
cdef tuple NOTHING = (np.empty(0, TOKEN), b"")

# Thresholds on the fewest nanoseconds that a call can take, and on the most.
cdef double WORTH_A_THREAD = 100e3
cdef double WORTH_INTERRUPTING = 30e6


cdef class Beam:
    """A search that goes on from one chunk to the next."""

    cdef unique_ptr[cpp.Beam] native

    def __init__(self, Settings settings not None, size_t wanted):
        self.native.reset(new cpp.Beam(settings.native, wanted))


cdef tuple stretch_of(const vector[cpp.Emission]& tokens, const cpp.Alphabet* alphabet):
    """As `Stretch` in hypothesis.py."""
    if tokens.empty():
        return NOTHING
    cdef cnp.npy_intp size = tokens.size()
    Py_INCREF(TOKEN)  # the array takes over a reference
    cdef cnp.ndarray table = PyArray_Empty(1, &size, TOKEN, False)
    cdef string written
    for at in range(tokens.size()):
        (<Token*> table.data)[at] = tokens[at].token()
        if alphabet.words.empty():
            written.append(alphabet.pieces[tokens[at].label])
        else:
            if tokens[at].word != cpp.kNone:
                written.append(alphabet.words[tokens[at].word])
            written.push_back(b"\n")
    return table, <bytes> written


cdef bool take_signals(void* search) noexcept nogil:
    with gil:
        try:
            PyErr_CheckSignals()
        except BaseException as error:
            (<Search> search).interruption = error
            return True
    return False


cdef class Search:
    """One call. It owns all that it works on, since an interrupted call can outlast its caller."""

    cdef Settings settings
    cdef Runner runner
    cdef Beam stream
    cdef cpp.Task task
    cdef int64_t frames
    cdef object interruption
    cdef readonly int threads

    def __init__(self, Settings settings not None, batch, bint use_softmax, size_t wanted=1):
        self.settings = settings
        self.runner = runner_without_labels(batch, settings.native.scorer.get().alphabet.get().blank, use_softmax)
        self.task.settings, self.task.job, self.task.wanted = &settings.native, &self.runner.work.job, wanted
        self.task.items, self.task.kernels = self.runner.work.items.data(), kernels_for(batch.dtype == "float64")
        self.task.order = (-batch.frames).argsort(kind="stable").tolist()
        self.task.outcomes.resize(self.task.order.size())
        self.frames = batch.frames.sum()

    @property
    def frames_done(self):
        return self.task.frames_done.load()

    def resume(self, Beam stream not None, bint unfinished):
        """Makes the batch, of one item, the stream's next chunk."""
        self.stream, self.task.stream, self.task.unfinished = stream, stream.native.get(), unfinished

    def run(self, num_threads=None, meanwhile=None):
        """For each item, its settled tokens and its results."""
        cdef double classes = self.runner.work.job.classes, width = self.settings.native.width
        cdef double least = self.frames * (100 + 0.3 * classes)
        cdef double most = least + self.frames * 50 * width * min(classes, max(width, 16.0))
        self.threads = <int> max(1.0, min(least / WORTH_A_THREAD, <double> self.task.order.size()))
        if self.threads > 1:
            self.threads = min(self.threads, _cpu.allowed_threads(num_threads))
        # A constraint adds hypotheses without limit.
        is_constrained = self.settings.native.scorer.get().constraint.get() != NULL
        is_long = most > WORTH_INTERRUPTING or (is_constrained and self.frames > 256)
        if self.threads == 1 and meanwhile is None:
            if is_long and threading.current_thread() is threading.main_thread():
                self.task.watch.is_interrupted, self.task.watch.owner = take_signals, <void*> self
            self.start()
        elif is_long or (self.threads > 1 and may_hold_a_dead_team()):
            run_interruptibly(self.start, self.runner.stop, meanwhile)
        else:
            self.start()
        if self.interruption is not None:
            raise self.interruption
        return [self.outcome(item) for item in range(self.task.order.size())]

    def start(self):
        with nogil:
            if self.threads > 1:
                run_on_team(self.threads, cpp.take_turns, &self.task)
            else:  # with no call into OpenMP, which a forked child can't use
                cpp.take_turns(&self.task)

    cdef outcome(self, size_t item):
        cdef cpp.Outcome* outcome = &self.task.outcomes[item]
        cdef const cpp.Alphabet* alphabet = self.settings.native.scorer.get().alphabet.get()
        if outcome.fault == cpp.kBadFrame:
            raise ValueError(f"frame {outcome.frame} of item {item} holds NaN or +inf")
        if outcome.fault == cpp.kNoMemory:
            raise MemoryError(f"no memory to search item {item} with beam_width={self.settings.native.width}")
        if outcome.fault == cpp.kModelFailed:
            raise self.settings.model.error
        results = []
        for at in range(outcome.results.size()):
            result = &outcome.results[at]
            rest = stretch_of(result.tokens, alphabet)
            results.append((result.score, result.acoustic, result.lm, result.confidence, rest))
        return stretch_of(outcome.settled, alphabet), results
