"""The PyTorch and warp-ctc bridges: on the CPU, on a GPU, and through the GPU back end under emulation."""

import contextlib
import sys
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from host_tensors import emulate
from torch.autograd.graph import saved_tensors_hooks
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import ctcfast
from ctcfast import _cpu, warpctc
from ctcfast.torch import CTCLoss, _operators, _tensors, _views, ctc_loss
from ctcfast.torch._device import TorchDevice

TARGETS = torch.tensor([[1, 2, 2, 5, 3, 1, 4], [4, 0, 0, 0, 0, 0, 0], [3, 1, 0, 0, 0, 0, 0]])
FLAT = TARGETS[TARGETS > 0].int()
FRAMES, LENGTHS = torch.tensor([37, 11, 20]), torch.tensor([7, 1, 2])
REST = TARGETS, FRAMES, LENGTHS
# With these targets, a GPU saves a posterior for each class if there are 6, and for each label if there are 24.
narrow_and_wide = pytest.mark.parametrize("classes", [6, 24])


@pytest.fixture(
    params=[
        "cpu",
        "operators",
        pytest.param("emulator", marks=pytest.mark.emulator),
        pytest.param("emulator-operators", marks=pytest.mark.emulator),
        pytest.param("cuda", marks=pytest.mark.cuda_tensors),
        pytest.param("cuda-operators", marks=pytest.mark.cuda_tensors),
    ]
)
def device(request, monkeypatch):
    if request.param.endswith("operators"):  # the compiler's route
        monkeypatch.setattr(_views, "is_plain", lambda tensor: False)
    if request.param.startswith("emulator"):
        emulate(monkeypatch, torch.is_floating_point)
    return "cuda" if request.param.startswith("cuda") else "cpu"


def logits(device="cpu", dtype=torch.float64, classes=24):
    return torch.randn(37, 3, classes, generator=torch.Generator().manual_seed(0)).to(device, dtype)


def loss_and_grad(function, x, scale=1):
    leaf = x.detach().requires_grad_()
    loss = function(leaf)
    loss.backward(scale * torch.arange(2, 2 + loss.numel()).reshape(loss.shape).to(loss))
    return loss.detach().cpu(), leaf.grad.cpu()


def native(x, reduction="none", rest=REST, **options):
    return F.ctc_loss(x.cpu().double().log_softmax(-1), *rest, reduction=reduction, **options)


def count_saved(x, rest=REST):
    """The bytes that are kept for the backward pass, besides the logits themselves and the labels."""
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor) or tensor, lambda tensor: tensor):
        ctc_loss(x.detach().requires_grad_(), *rest, use_softmax=True)
    return sum(tensor.nbytes for tensor in saved if tensor.dtype != torch.int64 and tensor.data_ptr() != x.data_ptr())


@pytest.mark.parametrize("classes", [6, 40, 1100])
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_it_replaces_pytorchs_loss(device, reduction, classes):
    x = logits(device, classes=classes)
    want = loss_and_grad(lambda x: native(x, reduction), x)
    assert_close(loss_and_grad(lambda x: ctc_loss(x.log_softmax(2), *REST, 0, reduction), x), want)
    assert_close(loss_and_grad(lambda x: CTCLoss(0, reduction, use_softmax=True)(x, *REST), x), want)
    batch_first = CTCLoss(reduction=reduction, use_softmax=True, batch_first=True)
    assert_close(loss_and_grad(lambda x: batch_first(x.transpose(0, 1), *REST), x), want)


@pytest.mark.parametrize(
    "rest",
    [
        (FLAT, (37, 11, 20), [7, 1, 2]),
        (TARGETS.float().masked_fill(TARGETS == 0, torch.nan), FRAMES[:, None].int(), LENGTHS[:, None]),
        (TARGETS.bfloat16().T.contiguous().T, list(FRAMES), LENGTHS.to(torch.uint8)),
    ],
)
def test_forms_that_pytorch_takes(rest):
    assert_close(ctc_loss(logits().log_softmax(2), *rest), native(logits(), "mean"))


@pytest.mark.parametrize("lengths", [(FRAMES[2], LENGTHS[2]), ((20,), (2,))])
def test_one_item_without_a_batch_axis(device, lengths):
    rest, x = (TARGETS[2, :2], *lengths), logits(device)[:, 2]
    got = loss_and_grad(lambda x: ctc_loss(x.log_softmax(1), *rest, reduction="none"), x)
    assert_close(got, loss_and_grad(lambda x: native(x, rest=rest), x))


@narrow_and_wide
def test_impossible_nan_and_empty_items(device, classes):
    x, rest = logits(device, classes=classes), (TARGETS, torch.tensor([7, 11, 0]), torch.tensor([7, 1, 0]))
    got = loss_and_grad(lambda x: ctc_loss(x, *rest, zero_infinity=True, use_softmax=True), x)
    assert_close(got, loss_and_grad(lambda x: native(x, "mean", rest, zero_infinity=True), x))
    x[3, 1, 2] = torch.nan
    loss, grad = loss_and_grad(lambda x: ctc_loss(x, *rest, reduction="none", use_softmax=True), x)
    assert_close(loss, torch.tensor([torch.inf, torch.nan, 0]).double(), equal_nan=True)
    assert grad[:11, 1].isnan().all() and not grad[11:].any() and not grad[:, ::2].any()
    loss, grad = loss_and_grad(lambda x: ctc_loss(x, FLAT[:0], FRAMES[:0], LENGTHS[:0]), x[:, :0])
    assert loss == 0 and grad.shape == (37, 0, classes)


@pytest.mark.parametrize("use_softmax", [False, True])
@pytest.mark.parametrize("classes", [6, 40])
def test_gradcheck(device, use_softmax, classes):
    x = logits(device, classes=classes)[:9].clone().requires_grad_()
    rest = TARGETS, [9, 4, 6], [4, 1, 2]
    assert torch.autograd.gradcheck(lambda x: ctc_loss(x, *rest, 0, "none", use_softmax=use_softmax), x, fast_mode=True)


@pytest.mark.parametrize(("dtype", "reduction"), [(torch.float32, 0), (torch.bfloat16, 2), (torch.float64, 1)])
@pytest.mark.parametrize("needs_grad", [0, 1])
def test_opcheck(device, dtype, reduction, needs_grad):
    x, options = logits(device, dtype).transpose(0, 1), [0, reduction, 0, 1, 1, needs_grad]
    forward, backward = _operators.forward.operator, _operators.backward.operator
    assert set(torch.library.opcheck(forward, (x.requires_grad_(), *REST, options)).values()) == {"SUCCESS"}
    loss, *saved = forward(x.detach(), *REST, options)
    assert set(torch.library.opcheck(backward, (loss, *saved, x.detach(), *REST, options)).values()) == {"SUCCESS"}


def test_it_compiles_once_for_any_size(device):
    def step(x, *rest):
        return ctc_loss(2 * x, *rest, use_softmax=True, check_labels=False)

    torch.compiler.reset()
    compiled = torch.compile(step, fullgraph=True, dynamic=True, backend="aot_eager")
    for items in (3, 2):
        rest = [tensor[:items].clone().to(device) for tensor in REST]
        x = logits(device, classes=6 if items == 2 else 40)[:, :items].clone()
        with torch._dynamo.config.patch(error_on_recompile=True):
            got = loss_and_grad(lambda x, rest=rest: compiled(x, *rest), x)
        assert_close(got, loss_and_grad(lambda x, rest=rest: step(x, *rest), x))


def test_it_compiles_with_targets_whose_size_depends_on_the_data():
    def step(x):
        return ctc_loss(x, TARGETS[TARGETS > 0], FRAMES, LENGTHS, use_softmax=True)

    x, compiled = logits(classes=6), torch.compile(step, fullgraph=True, backend="aot_eager")
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):  # which later releases do unasked
        assert_close(loss_and_grad(compiled, x), loss_and_grad(lambda x: native(x, "mean"), x))


def test_it_exports_for_any_size():
    frames, width = torch.export.Dim("frames"), torch.export.Dim("width")
    example, sizes = (logits().requires_grad_(), *REST), ({0: frames}, {1: width}, None, None)
    exported = torch.export.export(CTCLoss(use_softmax=True), example, dynamic_shapes=sizes).module()
    x, wide = logits().repeat(2, 1, 1), TARGETS.repeat(1, 5)
    got = loss_and_grad(lambda x: exported(x, wide, FRAMES, LENGTHS), x)
    assert_close(got, loss_and_grad(lambda x: native(x, "mean"), x))


@narrow_and_wide
def test_backward_can_be_repeated_but_not_differentiated(device, classes):
    x = logits(device, classes=classes).requires_grad_()
    loss = ctc_loss(x, *REST, use_softmax=True)
    first, again = (torch.autograd.grad(loss, x, create_graph=True)[0] for _ in range(2))
    assert torch.equal(first, again)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        (first.square().sum() + x.sum()).backward()
    with pytest.raises(NotImplementedError, match="no forward-mode derivative"):
        torch.func.jvp(lambda x: ctc_loss(x, *REST), (x,), (x,))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("classes", [6, 48])
def test_half_precision_is_rounded_after_the_upstream_gradient(device, dtype, classes):
    x = 5 * logits(device, dtype, classes)
    loss, grad = loss_and_grad(lambda x: ctc_loss(x, *REST, use_softmax=True), x, 2**14)
    want_loss, want_grad = loss_and_grad(lambda x: native(x, "mean"), x.double(), 2**14)
    assert (loss.dtype, grad.dtype) == (torch.float32, dtype)
    assert_close(loss.double(), want_loss, rtol=1e-6, atol=0)
    assert_close(grad[:, 2, 4:].double(), want_grad[:, 2, 4:], rtol=torch.finfo(dtype).eps, atol=1e-7)


def test_autocast_and_deterministic_mode(device):
    x = logits(device, torch.float32)
    with contextlib.ExitStack() as stack:
        stack.callback(torch.use_deterministic_algorithms, False)
        torch.use_deterministic_algorithms(True)
        stack.enter_context(torch.autocast(device, torch.bfloat16))
        got = loss_and_grad(lambda x: ctc_loss(x.bfloat16(), *REST, use_softmax=True), x)
    want = loss_and_grad(lambda x: native(x.bfloat16(), "mean"), x)
    assert_close(got, want, check_dtype=False, rtol=1e-2, atol=1e-5)


@pytest.mark.parametrize(("frames", "classes", "gap"), [(700, 30, 0), (700, 500, 0), (3000, 30, 0), (700, 30, 2e4)])
def test_the_two_passes_give_the_bits_of_one_call(frames, classes, gap):
    x = torch.randn(frames, 2, classes, generator=torch.Generator().manual_seed(0))
    x[:, 0, 0] += gap
    rest = torch.arange(277) % 29 + 1, torch.tensor([frames, 531]), torch.tensor([200, 77])
    want = ctcfast.ctc_loss(x, *rest), ctcfast.ctc_loss_and_grad(x, *rest, weights=[2, 4])[1]
    got = loss_and_grad(lambda x: ctc_loss(x, *rest, reduction="none", use_softmax=True), x, torch.tensor([1, 4 / 3]))
    assert_close(got, tuple(map(torch.from_numpy, want)), rtol=0, atol=0)


def test_lengths_may_change_between_the_passes(device):
    x, buffers = logits(device).requires_grad_(), [tensor.numpy().copy() for tensor in REST]
    loss = ctc_loss(x, *map(torch.from_numpy, buffers), reduction="sum", use_softmax=True)
    for buffer in buffers:
        buffer[:] = 1
    assert_close(torch.autograd.grad(loss, x), torch.autograd.grad(native(x, "sum"), x))


def test_backward_works_where_forward_could_not_know_that_it_would_come(device):
    stacked = torch.stack([logits(device), 2 * logits(device)])
    got = loss_and_grad(torch.vmap(lambda x: ctc_loss(x, *REST, use_softmax=True)), stacked)
    assert_close(got, loss_and_grad(lambda x: torch.stack([native(item, "mean") for item in x]), stacked))


def test_the_default_device_is_ignored():
    x = logits()
    with torch.device("meta"):
        loss = ctc_loss(x, TARGETS, FRAMES.tolist(), LENGTHS, use_softmax=True)
    assert_close(loss, native(x, "mean"))


def test_what_is_saved_for_backward(device, request):
    x, route = logits(device, classes=500), request.node.callspec.params["device"]
    if route == "cpu":
        assert count_saved(x) == x.nbytes
    elif route == "operators":
        assert count_saved(x) == 0
    else:
        assert 0 < count_saved(x) < x.nbytes / 20


@pytest.mark.parametrize("is_plain", [True, False])
@pytest.mark.parametrize("threads", [1, 2])
def test_both_passes_take_pytorchs_thread_count(two_threads, monkeypatch, request, threads, is_plain):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(threads)
    monkeypatch.setattr(_views, "is_plain", lambda tensor: is_plain)
    loss = ctc_loss(logits(classes=9000).requires_grad_(), *REST)
    assert _cpu.last_call.threads == threads
    loss.backward(retain_graph=True)
    _cpu.last_call.threads = 0
    loss.backward()
    assert _cpu.last_call.threads == threads


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"targets": TARGETS * 6}, ValueError, "label 30 at position 3 of item 0"),
        ({"targets": TARGETS / 2}, TypeError, "whole numbers, got 0.5"),
        ({"input_lengths": FRAMES.bfloat16()}, TypeError, "input_lengths must hold integers"),
        ({"log_probs": logits().long()}, TypeError, "log_probs must be one of"),
        ({"log_probs": logits()[None]}, ValueError, "log_probs must be"),
        ({"log_probs": logits().numpy()}, TypeError, "must be a tensor"),
        ({"log_probs": logits().to_sparse()}, TypeError, "log_probs must be a dense tensor"),
        ({"targets": TARGETS.to_sparse()}, TypeError, "a torch.sparse_coo tensor on cpu can't be read"),
        ({"targets": TARGETS.to("meta")}, TypeError, "on the meta device have no values"),
        ({"reduction": "average"}, ValueError, "reduction must be one of"),
    ],
)
def test_errors_name_their_cause(change, error, message):
    good = {"log_probs": logits(), "targets": TARGETS, "input_lengths": FRAMES, "target_lengths": LENGTHS}
    with pytest.raises(error, match=message):
        ctc_loss(**good | change)


def test_boolean_targets_are_0_and_1():
    rest = TARGETS % 2 == 1, FRAMES, LENGTHS, 2
    assert_close(ctc_loss(logits(), *rest), F.ctc_loss(logits(), *rest))


@pytest.mark.emulator
@pytest.mark.parametrize("classes", [6, 40])
def test_labels_that_stay_on_the_device(monkeypatch, classes):
    x = logits(classes=classes)
    want = loss_and_grad(lambda x: ctc_loss(x, *REST, reduction="label_mean", use_softmax=True), x)
    emulator = emulate(monkeypatch, lambda tensor: True)
    loss = CTCLoss(reduction="label_mean", use_softmax=True, check_labels=False)
    assert_close(loss_and_grad(lambda x: loss(x, *REST), x), want)
    assert [entry.split()[0] for entry in emulator.log] == ["launch"] * 2
    grad = loss_and_grad(lambda x: loss(x, TARGETS, FRAMES, torch.tensor([7, 99, 2])), x)[1]
    assert grad[:, 1].isnan().all() and grad[:, ::2].isfinite().all()


@pytest.mark.emulator
@pytest.mark.parametrize("route", ["eager", "operators"])
@pytest.mark.parametrize(
    "rest",
    [REST, (FLAT, FRAMES[:, None], LENGTHS.int()), (TARGETS.float(), FRAMES, LENGTHS), (TARGETS > 0, FRAMES, LENGTHS)],
)
def test_labels_on_the_device_are_checked_with_one_wait(monkeypatch, rest, route):
    want = ctc_loss(logits(), *rest)
    on_device = [logits(), *(tensor.clone() for tensor in rest)]
    addresses = {tensor.data_ptr() for tensor in on_device}
    emulator = emulate(monkeypatch, lambda tensor: tensor.data_ptr() in addresses)
    fetch = _tensors.fetch

    def noting(tensor, copy=False):
        is_joined = tensor.numel() in (6, rest[0].numel() + 6)  # the two lengths have 6 numbers
        is_on_device = tensor.data_ptr() in addresses or is_joined
        emulator.log += ["download"] * is_on_device
        return fetch(tensor, copy or is_on_device)

    monkeypatch.setattr(_tensors, "fetch", noting)
    monkeypatch.setattr(_views, "is_plain", lambda tensor: route == "eager")
    assert_close(ctc_loss(*on_device), want)
    comes_apart = route == "operators" and rest[0].dtype not in (torch.int32, torch.int64)
    assert emulator.log.count("download") == 1 + comes_apart


@pytest.mark.needs("torch", "2.8")
def test_compiled_autograd_takes_an_eager_loss():
    x = logits().requires_grad_()
    loss = ctc_loss(x, *REST, use_softmax=True)
    torch.compiler.reset()
    with torch._dynamo.config.patch(compiled_autograd=True):
        torch.compile(lambda: loss.backward(), backend="aot_eager")()
    assert_close(x.grad, torch.autograd.grad(native(x, "mean"), x)[0])


def repacked(tensor, offset, step):
    buffer = tensor.new_zeros(offset + step * tensor.numel())
    return buffer[offset::step].view(tensor.shape).copy_(tensor)


def stay_on(device, monkeypatch):
    """Targets on the GPU, with two, one and none of the lengths there too."""
    if device == "cpu":  # int32 stands for the GPU's integers
        emulate(monkeypatch, lambda tensor: tensor.is_floating_point() or tensor.dtype == torch.int32)
    targets, lengths = TARGETS.int().to(device), LENGTHS.int().to(device)
    return [
        (targets, FRAMES.int().to(device), lengths),
        (targets, FRAMES.tolist(), lengths),
        (targets, FRAMES, LENGTHS),
    ]


on_a_gpu = pytest.mark.parametrize(
    "place", [pytest.param("cpu", marks=pytest.mark.emulator), pytest.param("cuda", marks=pytest.mark.cuda_tensors)]
)


@on_a_gpu
@pytest.mark.parametrize("how", ["plainly", "checkpointed", "on the CPU", "at an offset", "strided", "with a graph"])
def test_a_gpus_saved_tensors_may_move(monkeypatch, place, how):
    hooks = {
        "on the CPU": torch.autograd.graph.save_on_cpu,
        "at an offset": partial(saved_tensors_hooks, lambda tensor: repacked(tensor, 1, 1), lambda tensor: tensor),
        "strided": partial(saved_tensors_hooks, lambda tensor: repacked(tensor, 0, 2), lambda tensor: tensor),
    }.get(how, contextlib.nullcontext)
    want = 2 * loss_and_grad(lambda x: native(x, "mean"), logits(), 1 / 4)[1]
    for rest in [REST, *stay_on(place, monkeypatch)]:
        x, loss = logits(place).requires_grad_(), CTCLoss(use_softmax=True, check_labels=False)
        with hooks():
            result = checkpoint(loss, x, *rest, use_reentrant=False) if how == "checkpointed" else loss(x, *rest)
        assert result.grad_fn.name() == "ctcfast_lossBackward"
        assert_close(torch.autograd.grad(result, x, create_graph=how == "with a graph")[0].cpu(), want)


@on_a_gpu
@pytest.mark.parametrize("dtype", [torch.float64, torch.uint8, torch.int32])
def test_a_gpus_saved_tensor_that_has_shrunk_is_refused(monkeypatch, place, dtype):
    rest = stay_on(place, monkeypatch)[0]
    with saved_tensors_hooks(lambda tensor: tensor[1:] if tensor.dtype == dtype else tensor, lambda tensor: tensor):
        loss = ctc_loss(logits(place).requires_grad_(), *rest, check_labels=False)
    with pytest.raises(RuntimeError, match="has changed its shape"):
        loss.backward()


def test_a_gpu_without_cupy_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setitem(sys.modules, "ctcfast.cuda._cupy_queue", None)
    with pytest.raises(ImportError, match="needs the extra cuda1"):
        TorchDevice(torch.device("cuda:0")).queue()


@pytest.mark.parametrize(
    ("options", "reduce"),
    [
        ({}, lambda losses: losses.sum()[None]),
        ({"size_average": True}, lambda losses: losses.sum()[None] / 3),
        ({"size_average": True, "length_average": True}, lambda losses: losses.sum()[None] / 68),
        ({"length_average": True, "reduce": False}, lambda losses: losses[:, None]),
    ],
)
def test_warpctc_module(device, options, reduce):
    module, x = warpctc.CTCLoss(**options), logits(device)
    assert module(x, FLAT, FRAMES, LENGTHS).is_cpu
    got = loss_and_grad(lambda x: module(x, FLAT, FRAMES.int(), LENGTHS.int()), x)
    assert_close(got, loss_and_grad(lambda x: reduce(native(x)), x))


def test_warpctc_forgives_an_item_that_is_too_short(device):
    x, frames = logits(device), torch.tensor([7, 11, 20])
    want = loss_and_grad(lambda x: native(x, "none", (TARGETS, frames, LENGTHS), zero_infinity=True)[:, None], x)
    with pytest.warns(UserWarning, match="item 0 has 7 frames and needs 8"):
        assert_close(loss_and_grad(lambda x: warpctc.CTCLoss(reduce=False)(x, FLAT, frames, LENGTHS), x), want)

    grads, costs = torch.full_like(x, torch.nan), torch.ones(3)
    with pytest.warns(UserWarning, match="item 0"):
        (warpctc.gpu_ctc if x.is_cuda else warpctc.cpu_ctc)(x, grads, FLAT, LENGTHS, frames, 3, costs)
    assert_close((costs[:, None], grads.cpu()), (want[0].float(), want[1] / torch.tensor([[2], [3], [4]])))


def test_warpctc_functions_check_their_buffers():
    x = logits()
    with pytest.raises(ValueError, match="grads must not overlap"):
        warpctc.cpu_ctc(x[1:], x[:-1], FLAT, LENGTHS, FRAMES - 1, 3, torch.ones(3))
    with pytest.raises(ValueError, match="minibatch_size is 4"):
        warpctc.cpu_ctc(x, x.clone(), FLAT, LENGTHS, FRAMES, 4, torch.ones(3))
    with pytest.raises(TypeError, match="act_lens must hold integers"):
        warpctc.cpu_ctc(x, x.clone(), FLAT, LENGTHS, None, 3, torch.ones(3))


def test_warpctc_with_a_negated_view():
    x, costs = logits(), torch.empty(3, dtype=torch.float64)
    negated = torch.complex(x, x).conj().imag
    warpctc.cpu_ctc(negated, torch.empty(0), FLAT, LENGTHS, FRAMES, 3, costs)
    assert_close(costs, ctc_loss(-x, *REST, reduction="none", use_softmax=True))
    with pytest.raises(ValueError, match="grads can't be a negated view"):
        warpctc.cpu_ctc(x, negated, FLAT, LENGTHS, FRAMES, 3, costs)
