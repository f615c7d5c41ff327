"""Run every kernel on small cases, for compute-sanitizer to watch. Needs `tests` on the path."""

import sys

import numpy as np
from backends import Cupy
from emulator import Emulator

import ctcfast
from ctcfast._arguments.arrays import to_host
from ctcfast._arguments.batch import read_batch
from ctcfast._arguments.options import Options
from ctcfast._arguments.problem import read_problem
from ctcfast._arguments.views import view_of
from ctcfast.cuda import _launcher

if "--rehearse" in sys.argv:
    put = Emulator().put
else:
    import cupy

    cupy.cuda.set_allocator(None)  # a pool would hide an overrun inside its blocks
    put = Cupy().put

_launcher.scan_threads = 64  # so that 70 labels take two passes
_launcher.allocates_apart = True
rng = np.random.default_rng(0)
for dtype in (np.float16, np.float32, np.float64):
    for frames, classes, labels in [(19, 5, 7), (90, 40, 70), (9, 3001, 3), (5, 8195, 3), (1290, 3, 2)]:
        x, targets = rng.standard_normal((frames, 2, classes)).astype(dtype), rng.integers(1, classes, (2, labels))
        lengths = np.array([frames, frames // 2]), np.array([labels, labels // 3])
        want = ctcfast.ctc_loss_and_grad(x, targets, *lengths, reduction="mean")[1]
        logits = put(x)
        fused = ctcfast.ctc_loss_and_grad(logits, targets, *lengths, reduction="mean")[1]

        batch, in_two_steps = read_batch(logits, False), put(np.zeros_like(x))
        problem = read_problem(batch, targets, *lengths, Options(reduction="mean"))
        state = np.zeros(_launcher.state_size(frames, 2, classes, 2 * labels), batch.loss_dtype)
        saved = [view_of(put(array), batch.device) for array in (state, np.zeros(2))]
        _launcher.loss_saving(problem, batch, *saved)
        _launcher.write_grad(problem, batch, read_batch(in_two_steps, False), None, *saved)
        for got in (fused, in_two_steps):
            np.testing.assert_allclose(to_host(got), want, atol=1e-3 if dtype is np.float16 else 2e-5)

        junk = put(targets * 2**40), put(lengths[0] + [1, 0]), put(lengths[1])
        assert np.isnan(to_host(ctcfast.ctc_loss_and_grad(logits, *junk, check_labels=False)[0])[0])
        np.testing.assert_allclose(to_host(ctcfast.log_softmax(logits)), ctcfast.log_softmax(x), rtol=2e-3, atol=1e-6)
print("every case matched the CPU")
