"""What is particular to the GPU back end, on the emulator and on a GPU."""

import subprocess

import numpy as np
import pytest
from backends import OnEmulator
from emulator import HERE, Emulator, KernelFault, for_host
from numpy.testing import assert_array_equal, assert_equal
from reference import assert_accurate, random_item

import ctcfast
from ctcfast._arguments.options import DIVISORS
from ctcfast.cuda import _call
from ctcfast.cuda._source import source

X = np.random.default_rng(0).standard_normal((19, 3, 6), np.float32)
TARGETS, FRAMES, LENGTHS = (
    np.array([[1, 2, 2, 5], [4, 99, 0, 0], [3, 1, 0, 0]]),
    np.array([19, 7, 12]),
    np.array([4, 1, 2]),
)


@pytest.mark.parametrize("reduction", ["none", "mean", "frame_mean", "label_mean"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64])
def test_unchecked_labels_give_the_same_bits(cuda, dtype, reduction):
    want = cuda.ctc_loss_and_grad(X, TARGETS, FRAMES, LENGTHS, reduction=reduction)
    strided = np.asfortranarray(TARGETS, dtype), FRAMES.astype(dtype).repeat(2)[::2], LENGTHS.astype(dtype)
    assert_equal(cuda.ctc_loss_and_grad(X, *strided, reduction=reduction, check_labels=False), want)


def test_unchecked_labels_in_other_forms(cuda):
    losses, grad = cuda.ctc_loss_and_grad(X, TARGETS, FRAMES, LENGTHS)
    for rest in [(TARGETS.tolist(), FRAMES, LENGTHS), (TARGETS, FRAMES.tolist(), tuple(LENGTHS.tolist()))]:
        assert_equal(cuda.ctc_loss_and_grad(X, *rest, check_labels=False), (losses, grad))
    ragged = [X[:frames, item] for item, frames in enumerate(FRAMES)]
    assert_equal(cuda.ctc_loss(ragged, TARGETS, FRAMES, LENGTHS, check_labels=False), losses)
    for lengths in [(12, 2), (np.array(12), np.array([2]))]:
        assert_equal(cuda.ctc_loss_and_grad(X[:, 2], TARGETS[2], *lengths, check_labels=False), (losses[2], grad[:, 2]))


@pytest.mark.parametrize(
    ("argument", "value"),
    [(0, label) for label in (0, -1, 6, 2**32 + 1, -(2**62))]
    + [(1, frames) for frames in (-1, 20, 2**32 + 7)]
    + [(2, length) for length in (-1, 2, 5, 2**32 + 1)],
)
def test_an_unchecked_bad_item_is_nan_and_touches_no_other(cuda, argument, value):
    want_loss, want_grad = cuda.ctc_loss_and_grad(X, TARGETS, FRAMES, LENGTHS)
    rest = [TARGETS.copy(), FRAMES.copy(), LENGTHS.copy()]
    rest[argument][1] = value
    loss, grad = cuda.ctc_loss_and_grad(X, *rest, check_labels=False, zero_infinity=True)
    assert np.isnan(loss[1]) and np.isnan(grad[0, 1]).all()
    assert_equal((loss[::2], grad[:, ::2]), (want_loss[::2], want_grad[:, ::2]))


@pytest.mark.parametrize(
    ("rest", "error", "message"),
    [
        ((TARGETS, FRAMES, None), ValueError, "target_lengths is None"),
        ((TARGETS.ravel(), FRAMES, LENGTHS), ValueError, r"padded .* targets has shape \(12,\)"),
        ((list(TARGETS), FRAMES, LENGTHS), ValueError, "targets is a sequence of arrays"),
        ((TARGETS, FRAMES[:2], LENGTHS), ValueError, "input_lengths has 2 items"),
        ((TARGETS.astype(float), FRAMES, LENGTHS), TypeError, "targets must hold integers"),
    ],
)
def test_unchecked_labels_still_have_their_shapes_checked(cuda, rest, error, message):
    with pytest.raises(error, match=message):
        cuda.ctc_loss(X, *rest, check_labels=False)


@pytest.mark.parametrize("dtype", ["bool", "int16", "float16", "bfloat16", "float32", "float64"])
def test_weights_on_the_device(cuda, dtype):
    pytest.importorskip("ml_dtypes")
    weights = np.array([3, 0, -2]).astype(dtype)
    want = cuda.ctc_loss_and_grad(X, TARGETS, FRAMES, LENGTHS, weights=weights.astype(float).tolist())
    assert_equal(cuda.ctc_loss_and_grad(X, TARGETS, FRAMES, LENGTHS, weights=weights), want)


def test_a_bad_length_counts_as_the_nearest_good_one_in_a_divisor(cuda):
    options = {"reduction": "frame_mean", "weights": [1, 0, 1], "check_labels": False}
    assert cuda.ctc_loss(X, TARGETS, np.array([19, -30, 12]), LENGTHS, **options) == cuda.ctc_loss(
        X, TARGETS, np.array([19, 0, 12]), LENGTHS, **options
    )


def test_a_sum_over_more_items_than_a_block_has_threads(cuda):
    x, targets = np.random.default_rng(0).standard_normal((1, 300, 3)), np.ones((300, 1), int)
    want = ctcfast.ctc_loss(x, targets, reduction="label_mean")
    assert cuda.ctc_loss(x, targets, reduction="label_mean") == pytest.approx(want, rel=1e-14)


def test_a_long_wide_item(cuda):
    x, target = random_item(1300, 5, 70)
    assert_accurate(cuda.ctc_loss_and_grad(x, target), x, target)


def members(struct, prefix=""):
    for name, value in struct.items():
        if isinstance(value, dict):
            yield from members(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value % 2**32, 8 if value >> 32 else 4


@pytest.mark.emulator
def test_the_host_lays_the_call_out_as_the_kernels_do():
    size, offsets = _call.layout_of_call()
    del offsets["options"]  # both sides compile options.h
    claims = [f"sizeof(Call) == {size}"]
    for path, offset, size in members(offsets):
        claims += [f"offsetof(Call, {path}) == {offset}", f"sizeof(static_cast<Call*>(nullptr)->{path}) == {size}"]
    claims += [f"kBy{name.title()} == {number}" for number, name in enumerate(DIVISORS)]
    checks = "".join(f'static_assert({claim}, "{claim}");\n' for claim in claims)
    program = for_host(source("float32")) + "#include <cstddef>\n" + checks
    command = ["g++", "-std=c++17", "-fsyntax-only", f"-I{HERE}", "-xc++", "-"]
    done = subprocess.run(command, input=program, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def count(log):
    return tuple(sum(entry.startswith(kind) for entry in log) for kind in ("launch", "upload", "download", "empty"))


@pytest.mark.emulator
@pytest.mark.parametrize("function", [ctcfast.ctc_loss, ctcfast.ctc_loss_and_grad])
def test_launches_uploads_and_waits(function):
    allocations = 2 if function is ctcfast.ctc_loss else 3
    device = Emulator()
    function(device.put(X), TARGETS, FRAMES, LENGTHS, weights=[1, 2, 3], reduction="mean", zero_infinity=True)
    assert count(device.log) == (4, 1, 0, allocations)
    assert len(device.log) == 5 + allocations

    device = Emulator()
    *arrays, weights = map(device.put, (X, TARGETS, FRAMES, LENGTHS, np.ones(3)))
    function(*arrays, weights=weights, reduction="frame_mean", check_labels=False)
    assert count(device.log) == (4, 0, 0, allocations)
    assert len(device.log) == 4 + allocations


@pytest.mark.emulator
def test_only_the_gradient_needs_a_table_and_one_that_does_not_fit_is_named():
    x, target = random_item(200, 5, 60)
    small = OnEmulator(capacity=20_000)
    assert small.ctc_loss(x, target) == pytest.approx(ctcfast.ctc_loss(x, target), rel=1e-6)
    with pytest.raises(MemoryError, match=r"workspace of \d{3},\d{3} bytes .* 200 frames and 60 labels"):
        small.ctc_loss_and_grad(x, target)


@pytest.mark.emulator
def test_arrays_on_different_devices():
    here, there = Emulator(), Emulator()
    assert_array_equal(
        ctcfast.ctc_loss(X, here.put(TARGETS), FRAMES, here.put(LENGTHS)), ctcfast.ctc_loss(X, TARGETS, FRAMES, LENGTHS)
    )
    for logits, options, message in [
        (here.put(X), {"weights": there.put(np.ones(3))}, "weights is on"),
        (here.put(X), {"out": X.copy()}, "out is on the host"),
        (X, {"out": here.put(X)}, "logits is on the host"),
        ([here.put(X[:, 0]), X[:, 1], X[:, 2]], {}, r"logits\[1\] is on the host"),
        ([X[:, 0], here.put(X[:, 1]), X[:, 2]], {}, r"logits\[0\] is on the host"),
    ]:
        with pytest.raises(ValueError, match=message):
            ctcfast.ctc_loss_and_grad(logits, TARGETS, FRAMES, LENGTHS, **options)


EXPOSING = random_item(110, 1101, 0)[0], np.resize([5, 5, 1100, 7], 70)
PLANTED_FAULTS = {
    "no barrier between steps": ("    __syncthreads();\n    if (feeds", "    if (feeds"),
    "a divergent barrier": ("      __syncwarp();\n      // Only now", "      __syncthreads();\n      // Only now"),
    "no barrier after a fold": ("__syncthreads();  // before the next fold", "//"),
    "no barrier before adding": ("[pack] = {};\n    Team::sync();", "[pack] = {};"),
    "a read past the logits": ("if (end_class() < count_) end_[0] =", "end_[0] ="),
    "sums that aren't cleared": ("packs()[pack] = {};", ";"),
    "a count that isn't cleared": ("*call.finished = 0;", ";"),
    "a write past one buffer of the workspace": (
        "*call.finished = 0;",
        "*call.finished = 0, call.shifts[call.max_frames] = 0;",
    ),
    "a write past shared memory": ("pack * kPack < lead_ + count;", "pack * kPack < 2 * count;"),
    "a misaligned load": ("-Index(row.data) / kSize & (kPack - 1)", "0"),
}


@pytest.mark.emulator
@pytest.mark.parametrize("fault", PLANTED_FAULTS)
def test_the_emulator_catches_a_planted_fault(fault):
    right, wrong = PLANTED_FAULTS[fault]
    assert source("float32").count(right) == 1
    x, target = EXPOSING
    with pytest.raises((KernelFault, AssertionError)):
        faulty = OnEmulator(edit=lambda text: text.replace(right, wrong))
        assert_accurate(faulty.ctc_loss_and_grad(x, target, reduction="sum"), x, target)


@pytest.mark.emulator
def test_the_case_for_planted_faults_passes_without_them():
    x, target = EXPOSING
    assert_accurate(OnEmulator().ctc_loss_and_grad(x, target, reduction="sum"), x, target)
