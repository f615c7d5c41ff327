from ctcfast._arguments.views cimport ArrayView, Batch

cdef ArrayView view_lengths(value, str name)
cdef ArrayView view_targets(value, str name)
cdef tuple view_unchecked(targets, input_lengths, target_lengths, Batch batch)
cdef tuple fetch_labels(targets, input_lengths, target_lengths, device)
