"""The GPU's rows at every alignment and on both sides of each size at which another kernel takes them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from reference import assert_accurate, random_item

import ctcfast
from ctcfast.cuda._source import SIZES


def edges(dtype):
    real = max(np.dtype(dtype).itemsize, 4)
    by_warp = SIZES["Warp"] * SIZES["BytesHeldInWarp"] // real
    by_block = SIZES["MostRowThreads"] * SIZES["BytesHeldInBlock"] // real
    return [(dtype, classes) for classes in (2, 11, by_warp, by_warp + 1, by_block, by_block + 1, 2 * by_block + 5)]


CASES = [case for dtype in ("float16", "float32", "float64") for case in edges(dtype)]


def at_offset(x, offset, step=1):
    """The same values, that many elements into a buffer that holds NaN elsewhere."""
    buffer = np.full(offset + step * x.size, np.nan, x.dtype)
    view = buffer[offset::step].reshape(x.shape)
    view[...] = x
    return view


@pytest.mark.parametrize(("dtype", "classes"), CASES)
def test_bits_do_not_depend_on_a_rows_address(cuda, dtype, classes):
    x, target = random_item(3, classes, 0)[0].astype(dtype), [classes - 1, 1][: classes - 1]
    want = cuda.ctc_loss_and_grad(x, target)
    exact = ctcfast.ctc_loss_and_grad(x.astype(float), target)
    assert_allclose(want[0], exact[0], rtol=1e-6)
    assert_allclose(want[1], exact[1], rtol=4 * np.finfo(dtype).eps, atol=1e-14 if dtype == "float64" else 3e-7)

    moved, strided = at_offset(x, 1), at_offset(x, 0, 2)
    assert_equal(cuda.ctc_loss_and_grad(moved, target), want)  # the gradient is aligned otherwise
    assert_equal(cuda.ctc_loss_and_grad(strided, target), want)
    assert_equal(cuda.ctc_loss_and_grad(moved, target, out=moved), want)
    assert_equal(cuda.log_softmax(at_offset(x, 3)), cuda.log_softmax(x))


@pytest.mark.parametrize("use_softmax", [True, False])
def test_a_row_of_several_chunks_with_some_masked(cuda, use_softmax):
    chunk = edges("float32")[4][1]
    x, target = random_item(4, 3 * chunk + 3, 0)[0], [chunk, 2 * chunk + 1]
    x[0, :chunk] = x[1, 3 * chunk :] = -np.inf
    x[2, 2 * chunk : 3 * chunk] += 30
    want = ctcfast.ctc_loss_and_grad(x.astype(float), target, use_softmax=use_softmax)
    got = cuda.ctc_loss_and_grad(x, target, use_softmax=use_softmax)
    assert_allclose(got[0], want[0], rtol=1e-6)
    assert_allclose(got[1], want[1], atol=1e-6)
    for place in (5, chunk + 5, 3 * chunk + 2):
        spoilt = x.copy()
        spoilt[3, place] = np.nan
        assert np.isnan(cuda.ctc_loss(spoilt, target, use_softmax=use_softmax)) == use_softmax


def test_many_faint_classes_count_in_the_loss(cuda):
    x = np.full((1, 8000), -17, np.float32)
    x[0, 1] = 0
    assert_accurate(cuda.ctc_loss_and_grad(x, [1]), x, [1])
