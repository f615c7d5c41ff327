"""Cuts the scoring of prefixes and of edits into parts for the batch runner, and keeps the prefixes' states."""

import numpy as np

from .. import _cpu
from .._runtime import memory

cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.math cimport isnan
from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

cimport ctcfast.simd.kernels as simd
from ctcfast._arguments.problem cimport Problem
from ctcfast._arguments.views cimport Batch
from ctcfast._cpu cimport Output, Runner, Task, runner_for_parts, runner_without_labels
from ctcfast.simd.kernels cimport ClassTable, Item, Prefix, Prefixes

cnp.import_array()

cdef enum:
    PART_ENTRIES = 1 << 18  # of a table that one thread fills at a time
    PART_PREFIXES = 20  # whose weights stay in the cache while the table streams past
    PART_COLUMNS = 512
    KEPT_BYTES = 2 << 20  # of states beside those of the last call, for a search that asks for one prefix at a time

# Rough costs in nanoseconds, which decide how many threads are worth starting.
cdef double PER_ENTRY = 1, PER_FRAME_OF_A_LABEL = 2, PER_PRODUCT = 0.03, PER_FRAME_OF_AN_EDIT = 0.25


cdef class Tables:
    """Each item's probabilities by class. They have no hold on the logits."""

    cdef cnp.ndarray entries
    cdef vector[ClassTable] tables
    cdef vector[int64_t] frames
    cdef vector[double] offsets
    cdef int64_t classes
    cdef int32_t blank
    cdef bint use_softmax

    def __init__(self, Batch batch not None, int32_t blank, bint use_softmax, num_threads):
        self.frames, self.classes, self.blank, self.use_softmax = batch.frames, batch.classes, blank, use_softmax
        cdef int64_t size = 0
        for frames in self.frames:
            self.tables.push_back(ClassTable(NULL, simd.padded_frames(frames)))
            size += simd.entries_size(self.tables.back(), self.classes)
        self.entries = memory.empty((size,), np.dtype(np.float64))
        cdef double* data = <double*> self.entries.data
        for item in range(self.tables.size()):
            self.tables[item].entries = data
            data += simd.entries_size(self.tables[item], self.classes)
        self.fill(batch, num_threads)

    cdef fill(self, Batch batch, num_threads):
        cdef Runner whole = runner_without_labels(batch, self.blank, self.use_softmax), runner = self.new_runner(batch)
        cdef int64_t item, begin, end, step = max(PART_ENTRIES // self.classes // simd.kBlock, 1) * simd.kBlock
        cdef Output output
        items = []
        for item in range(self.tables.size()):
            for begin in range(0, self.tables[item].frames, step):
                end = min(begin + step, self.tables[item].frames)
                output.table_part = simd.TablePart(self.tables[item], begin, end)
                runner.add_part(whole.work.items[item], output, PER_ENTRY * (end - begin) * self.classes)
                items.append(item)
        runner.run(Task.TABULATE, num_threads)
        self.offsets.resize(self.tables.size())
        for part, item in enumerate(items):
            self.offsets[item] += runner.work.losses[part]

    def broken_items(self):
        return [item for item in range(self.offsets.size()) if isnan(self.offsets[item])]

    cdef Runner new_runner(self, owned):
        return runner_for_parts([self, owned], self.classes, self.blank, self.use_softmax)

    cdef Item item(self, int64_t index) noexcept:
        """With neither logits nor labels."""
        return Item(simd.Matrix(NULL, 0, 0, 0, simd.kFloat64), self.frames[index], NULL, NULL, 0, 0, NULL, NULL)

    def edits(self, Problem target not None, num_threads):
        """The first item's substitutions and insertions. Of the latter's blank column, only the last row counts."""
        cdef Item item = self.item(0)
        item.labels, item.length = target.native.labels.data(), target.native.labels.size()
        cdef cnp.ndarray substitutions = np.empty((item.length, self.classes))
        cdef cnp.ndarray insertions = np.empty((item.length + 1, self.classes))
        cdef Runner runner = self.new_runner((target, substitutions, insertions))

        # Each part also goes through all the other labels once, which costs about as much as eight classes.
        cdef int64_t part, begin, end, positions = item.length + 1
        cdef double cost = PER_FRAME_OF_AN_EDIT * self.tables[0].frames * self.classes
        cdef int64_t parts = <int64_t> max(min(cost * positions / 100e3, self.classes / 8.0, <double> positions), 1.0)
        if parts > 1:
            parts = min(parts, _cpu.allowed_threads(num_threads))
        cdef Output output
        for part in range(parts):
            begin, end = positions * part // parts, positions * (part + 1) // parts
            output.edits = simd.Edits(
                self.tables[0], self.offsets[0], begin, end, <double*> substitutions.data, <double*> insertions.data
            )
            runner.add_part(item, output, cost * (end - begin))
        runner.run(Task.EDITS, num_threads)
        return substitutions, insertions


cdef class PrefixList:
    """Prefixes that the kernels point to, with all that those point to. Those of an item are neighbours."""

    cdef vector[Prefix] prefixes
    cdef vector[int64_t] items
    cdef list owners

    cdef int64_t end_of_item(self, int64_t begin, int64_t most) noexcept:
        cdef int64_t end = begin + 1
        while end < self.items.size() and end - begin < most and self.items[end] == self.items[begin]:
            end += 1
        return end


cdef inline void* row_of(cnp.ndarray array, int64_t row) noexcept:
    return NULL if array is None else cnp.PyArray_GETPTR1(array, row)


cdef inline tuple key_of(int64_t item, const int32_t* labels, int64_t length):
    return item, PyBytes_FromStringAndSize(<const char*> labels, length * sizeof(int32_t))


cdef class States:
    """The states of the latest prefixes. One is kept only once it is whole, and never changes."""

    cdef Tables tables
    cdef dict newer, older
    cdef int64_t newer_bytes
    cdef readonly int64_t steps  # labels that have been gone through; no result shows these, so tests ask here

    def __init__(self, Tables tables not None):
        self.tables, self.newer, self.older = tables, {}, {}

    def score(self, Problem rows not None, cnp.ndarray items, cnp.ndarray candidates, cnp.ndarray scores, num_threads):
        """Fills `scores`. The arrays are contiguous, and those of integers are checked int64."""
        cdef PrefixList asked = PrefixList(), unknown = PrefixList()
        cdef dict states = {}
        asked.owners = unknown.owners = [rows, candidates, scores, states]
        cdef vector[int64_t] starts = [0]
        for length in rows.native.lengths:
            starts.push_back(starts.back() + length)

        cdef int64_t row, item, size = 0
        cdef Prefix prefix
        cdef cnp.ndarray state, parent
        cdef cnp.npy_intp state_size
        # Shorter prefixes go first, since they may be the parents of others.
        for row in np.lexsort((rows.lengths, items)).tolist():
            item = (<int64_t*> items.data)[row]
            prefix.labels, prefix.length = rows.native.labels.data() + starts[row], rows.native.lengths[row]
            prefix.candidates, prefix.scores = <int64_t*> row_of(candidates, row), <char*> row_of(scores, row)
            key = key_of(item, prefix.labels, prefix.length)
            state = self.find(key, states)
            if state is None:
                state_size = simd.prefix_size(self.tables.tables[item])
                state = cnp.PyArray_EMPTY(1, &state_size, cnp.NPY_FLOAT64, 0)
                parent = self.find(key_of(item, prefix.labels, prefix.length - 1), states) if prefix.length else None
                prefix.state, prefix.parent = <double*> state.data, <double*> row_of(parent, 0)
                unknown.owners.append(parent)
                unknown.prefixes.push_back(prefix)
                unknown.items.push_back(item)
            states[key], prefix.state = state, <double*> state.data
            size += cnp.PyArray_NBYTES(state) + prefix.length * sizeof(int32_t)
            asked.prefixes.push_back(prefix)
            asked.items.push_back(item)

        self.extend(unknown, num_threads)
        self.keep(states, size)
        self.write_scores(asked, scores, num_threads)

    cdef cnp.ndarray find(self, tuple key, dict of_this_call):
        for states in (of_this_call, self.newer, self.older):
            state = (<dict> states).get(key)
            if state is not None:
                return state
        return None

    cdef keep(self, dict states, int64_t size):
        self.newer.update(states)
        self.newer_bytes += size
        if self.newer_bytes > KEPT_BYTES:
            self.older, self.newer, self.newer_bytes = self.newer, {}, 0

    cdef extend(self, PrefixList unknown, num_threads):
        cdef Runner runner = self.tables.new_runner(unknown)
        cdef int64_t begin = 0, end, at, steps, item, count = unknown.items.size()
        cdef Output output
        while begin < count:
            item, end, steps = unknown.items[begin], unknown.end_of_item(begin, count), 0
            for at in range(begin, end):
                steps += 1 if unknown.prefixes[at].parent else unknown.prefixes[at].length
            table = self.tables.tables[item]
            output.prefixes = Prefixes(table, &unknown.prefixes[begin], end - begin, 0, 0, simd.kFloat64)
            runner.add_part(self.tables.item(item), output, PER_FRAME_OF_A_LABEL * table.frames * steps)
            self.steps += steps
            begin = end
        runner.run(Task.EXTEND_PREFIXES, num_threads)

    cdef write_scores(self, PrefixList asked, cnp.ndarray scores, num_threads):
        cdef Runner runner = self.tables.new_runner(asked)
        cdef int64_t begin = 0, end, first, last, item, columns = cnp.PyArray_DIM(scores, 1)
        cdef simd.Dtype dtype = simd.kFloat64 if cnp.PyArray_ITEMSIZE(scores) == 8 else simd.kFloat32
        cdef Output output
        while begin < asked.items.size():
            item, end = asked.items[begin], asked.end_of_item(begin, PART_PREFIXES)
            table = self.tables.tables[item]
            for first in range(0, columns, PART_COLUMNS):
                last = min(first + PART_COLUMNS, columns)
                output.prefixes = Prefixes(table, &asked.prefixes[begin], end - begin, first, last, dtype)
                cost = PER_PRODUCT * table.frames * (last - first) * (end - begin + 4)  # reading costs as much as four
                runner.add_part(self.tables.item(item), output, cost)
            begin = end
        runner.run(Task.SCORE_PREFIXES, num_threads)
