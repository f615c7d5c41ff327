"""`forced_align` and `maximum_path` of tensors: on the CPU, under emulation, and on a GPU."""

import itertools

import numpy as np
import pytest
import torch
from host_tensors import emulate
from reference import collapse, log_alpha
from tensors import FRAMES, LENGTHS, REST, TARGETS, logits
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close

from ctcfast import _cpu
from ctcfast.torch import _paths, forced_align, maximum_path

DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


def log_probs(device="cpu", dtype=torch.float32):
    return logits().log_softmax(2).transpose(0, 1).to(device, dtype)


@pytest.fixture(
    params=[
        pytest.param("cpu", marks=pytest.mark.emulator, id="emulator"),
        pytest.param("cuda", marks=pytest.mark.cuda_tensors),
    ]
)
def gpu(request, monkeypatch):
    """Where every tensor is on a GPU."""
    if request.param == "cpu":
        emulate(monkeypatch, lambda tensor: True)
    return request.param


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_path_is_the_best(device, dtype):
    x = log_probs(device, dtype).requires_grad_()
    paths, scores = forced_align(x, TARGETS.int(), FRAMES, LENGTHS.tolist())
    assert (paths.dtype, scores.dtype, scores.requires_grad) == (torch.int32, dtype, False)
    assert paths.device == scores.device == x.device
    for item, path, score, target, frames, length in zip(
        x.detach().cpu(), paths.cpu(), scores.cpu(), *REST, strict=True
    ):
        labels = target[:length].tolist()
        assert collapse(path.numpy(), 0) == labels and not path[frames:].any() and not score[frames:].any()
        assert torch.equal(score[:frames], item[range(frames), path[:frames]])
        best = log_alpha(item[:frames].double().numpy(), labels, 0, np.maximum)[2]
        assert score.double().sum().item() == pytest.approx(best, rel=1e-12)


def test_lengths_may_be_left_out_and_the_blank_be_last(device):
    x, padded = log_probs(device), TARGETS.masked_fill(TARGETS == 0, -100)
    want = forced_align(x, TARGETS, [20] * 3, LENGTHS, blank=6)
    assert_close(forced_align(x, padded, blank=-1), want)
    assert_close(forced_align(x, TARGETS[:, :1].to(torch.uint16)), forced_align(x, TARGETS[:, :1]))
    assert (forced_align(x, padded, FRAMES, blank=-1)[0][1, 11:] == 6).all()


@pytest.mark.parametrize(
    ("value", "rest", "message"),
    [
        (0, (TARGETS, [20, 0, 15], LENGTHS), "item 1 has no alignment: its 1 labels need 1 frames"),
        (-torch.inf, REST, "item 1 .* masked"),
        (-1e9, REST, "item 1 .* masked"),
        (torch.nan, REST, "item 1 has a NaN"),
        (0, (TARGETS, FRAMES, [5, 2, 2]), "item 1 is the blank"),
    ],
)
def test_an_item_without_a_path_raises_or_is_nan(gpu, value, rest, message):
    x = log_probs(gpu)
    want = forced_align(x, *(tensor.to(gpu) for tensor in REST))
    x[1, :, 4] += value
    targets, *lengths = (torch.as_tensor(each, device=gpu) for each in rest)
    with pytest.raises(ValueError, match=message):
        forced_align(x, targets, *(each.tolist() for each in lengths))
    paths, scores = forced_align(x, targets, *lengths)
    assert scores[1].isnan().all() and not paths[1].any()
    assert_close((paths[::2], scores[::2]), (want[0][::2], want[1][::2]))


@pytest.mark.emulator
def test_lengths_on_the_gpu_mean_no_wait(monkeypatch):
    emulator = emulate(monkeypatch, lambda tensor: True)
    forced_align(log_probs(), TARGETS, None, LENGTHS)
    maximum_path(log_probs(), torch.ones(3, 20, 7))
    assert [entry.split()[0] for entry in emulator.log] == ["launch"] * 6


@pytest.mark.parametrize("items", [0, 2])
def test_empty_batches(device, items):
    paths, scores = forced_align(torch.zeros(items, 0, 3, device=device), torch.zeros(items, 0, dtype=torch.int64))
    assert paths.shape == scores.shape == (items, 0)
    for shape in (items, 0, 3), (items, 3, 0), (items, 3, 2):
        x = torch.zeros(shape, device=device)
        assert_close(maximum_path(x, x), x)


def block_mask(shape, sizes):
    mask = torch.zeros(shape)
    for item, (frames, tokens) in enumerate(sizes):
        mask[item, :frames, :tokens] = 1
    return mask


def by_listing(scores):
    """Of paths that tie, the one that moves on earliest."""
    frames, tokens = scores.shape
    cuts = itertools.combinations(range(1, frames), tokens - 1)
    ways = [np.searchsorted(each, range(frames), "right") for each in cuts]
    return max(ways, key=lambda way: scores[range(frames), way].sum())


def by_recursion(scores):
    best = np.r_[0, np.full(scores.shape[1], -np.inf)]
    moves = []
    for row in scores:
        moves.append(best[:-1] > best[1:])
        best = np.r_[-np.inf, np.maximum(best[:-1], best[1:]) + row]
    way = [scores.shape[1] - 1]
    for moved in moves[:0:-1]:
        way.append(way[-1] - int(moved[way[-1]]))
    return way[::-1]


def assert_paths(got, scores, sizes, reference):
    want = torch.zeros_like(scores, device="cpu")
    for item, (frames, tokens) in enumerate(sizes):
        want[item, range(frames), reference(scores[item, :frames, :tokens].cpu().double().numpy())] = 1
    assert_close(got.cpu(), want, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_maximum_path_matches_a_list_of_all(device, dtype):
    sizes = [(9, 4), (5, 2), (3, 3), (1, 1), (9, 1), (8, 4)]
    mask = block_mask((6, 9, 4), sizes)
    x = (2 * torch.randn(mask.shape, generator=torch.Generator().manual_seed(0))).round()  # which makes ties
    x = x.masked_fill(mask == 0, torch.nan).to(device, dtype).requires_grad_()
    for given in mask.to(device, dtype), mask.bool().to(device), mask.long():
        assert_paths(maximum_path(x, given), x.detach(), sizes, by_listing)


def many_sizes(device):
    sizes = [(2 * tokens + tokens % 7, tokens) for tokens in (*range(1, 20), 31, 32, 33, 100)] + [(101, 101)]
    x = torch.randn(len(sizes), 101, 202, generator=torch.Generator().manual_seed(0)).transpose(1, 2)
    x[::2] = x[::2].round()
    x[1::4] -= 1e7  # a float32 sum would have no digits left, and the loss would count as infinite
    for scores in x.to(device), x.contiguous().to(device):
        assert_paths(maximum_path(scores, block_mask(x.shape, sizes).to(device)), x, sizes, by_recursion)


def test_the_maximum_path_at_many_sizes_on_each_instruction_set(cpu):
    many_sizes("cpu")


def test_the_maximum_path_at_many_sizes_on_a_gpu(gpu):
    many_sizes(gpu)


def test_the_maximum_path_takes_pytorchs_threads(two_threads, request):
    before = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(before))
    for threads in (1, 2):
        torch.set_num_threads(threads)
        maximum_path(torch.zeros(8, 400, 100), torch.ones(8, 400, 100))
        assert _cpu.last_call.threads == threads


SPOILT = {
    "3 frames for 4 tokens": lambda x, mask: mask[1, 3:].zero_(),
    r"NaN or \+inf": lambda x, mask: x[1, 0, 3].fill_(torch.nan),
    r"is NaN or \+inf": lambda x, mask: x[1, 2, 1].fill_(torch.inf),
    "crosses a score of -inf": lambda x, mask: x[1, :, 2].fill_(-torch.inf),
    "mask must have 1": lambda x, mask: mask[1, 2, 2].zero_(),
    "first frames and tokens": lambda x, mask: mask[1, 0].zero_(),
}


def spoilt(message, device):
    x, mask = torch.zeros(3, 6, 4, device=device), torch.ones(3, 6, 4, device=device)
    SPOILT[message](x, mask)
    return x, mask


@pytest.mark.parametrize("message", SPOILT)
def test_no_maximum_path_raises_with_a_mask_on_the_host(device, message):
    x, mask = spoilt(message, device)
    with pytest.raises(ValueError, match=message) as error:
        maximum_path(x, mask.cpu().long())
    assert "item 1" in str(error.value)


@pytest.mark.parametrize("message", SPOILT)
def test_no_maximum_path_is_zero_with_a_mask_on_a_gpu(gpu, message):
    assert maximum_path(*spoilt(message, gpu)).sum((1, 2)).tolist() == [6, 0, 6]


def both(x, *rest):
    return *forced_align(x, *rest), maximum_path(x, torch.ones_like(x))


def test_both_compile_as_one_graph_for_any_size(device):
    torch.compiler.reset()
    compiled = torch.compile(both, fullgraph=True, dynamic=True, backend="aot_eager")
    for items in (3, 2):
        arguments = log_probs(device)[:items].clone().requires_grad_(), *(each[:items].clone() for each in REST)
        with torch._dynamo.config.patch(error_on_recompile=True):
            assert_close(compiled(*arguments), both(*arguments))


def test_opcheck(device):
    x = log_probs(device)
    for operator, arguments in (_paths.best_paths, (x, *REST, 0, True)), (_paths.maximum_path, (x, torch.ones_like(x))):
        assert set(torch.library.opcheck(operator.operator, arguments).values()) == {"SUCCESS"}


@pytest.mark.needs("torch", "2.8")  # for the tag
@pytest.mark.parametrize("place", ["cpu", "cuda", None])
def test_the_compiler_may_capture_only_a_call_that_does_not_wait(place):
    graphs = []
    torch.compiler.reset()
    with FakeTensorMode():
        x, targets = torch.empty(3, 20, 7, device="cuda"), torch.empty(3, 5, dtype=torch.int64, device="cuda")
        lengths = [torch.empty(3, dtype=torch.int64, device=place)] if place else []
        compiled = torch.compile(both, fullgraph=True, backend=lambda traced, _: graphs.append(traced.graph) or traced)
        compiled(x, targets, *lengths)
    operators = [node.target for node in graphs[0].nodes if "ctcfast" in str(node.target)]
    assert [torch.Tag.cudagraph_unsafe in operator.tags for operator in operators] == [place != "cuda", False]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: forced_align(x[0], TARGETS), ValueError, r"log_probs must be \(B, T, V\)"),
        (lambda x: forced_align(x.long(), TARGETS), TypeError, "log_probs must be one of"),
        (lambda x: forced_align(x, TARGETS[0]), ValueError, "targets must be padded"),
        (lambda x: forced_align(x, TARGETS[:2], FRAMES, LENGTHS), ValueError, r"got \(2, 5\) and \(3, 20, 7\)"),
        (lambda x: forced_align(x, [[1], [1, 2], []]), ValueError, "targets must be integers that are padded"),
        (lambda x: forced_align(x, TARGETS.to("meta")), TypeError, "targets is on the meta device"),
        (lambda x: forced_align(x, TARGETS, FRAMES.to("meta")), TypeError, "input_lengths is on the meta device"),
        (lambda x: maximum_path(x, x.to("meta")), TypeError, "mask is on the meta device"),
        (lambda x: forced_align(x, *REST, blank=7), ValueError, "blank = 7 is out of range"),
        (lambda x: maximum_path(x[0], x[0]), ValueError, r"scores must be \(B, frames, tokens\)"),
        (lambda x: maximum_path(x, x[:, :1]), ValueError, "mask must have the shape of scores"),
        (lambda x: maximum_path(x, None), TypeError, "mask must be a tensor"),
    ],
)
def test_errors_name_their_cause(call, error, message):
    with pytest.raises(error, match=message):
        call(log_probs())
