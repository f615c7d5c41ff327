"""`linear_ctc_loss` gives what `ctc_loss` of the whole logits gives, by every route."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from host_tensors import emulate
from tensors import needs_torchscript
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

from ctcfast._arguments.options import REDUCTIONS
from ctcfast.torch import _linear, _views, ctc_loss, linear_ctc_loss
from ctcfast.torch._linear import autograd, groups, products

TARGETS = torch.randint(1, 11, (7, 6), generator=torch.Generator().manual_seed(0))
FRAMES, LENGTHS = torch.tensor([30, 9, 9, 0, 3, 22, 14]), torch.tensor([6, 2, 0, 0, 5, 6, 1])  # item 4 is impossible
REST = TARGETS, FRAMES, LENGTHS
IS_PADDING = (torch.arange(30)[:, None] >= FRAMES)[..., None]
fused = partial(linear_ctc_loss, zero_infinity=True)


@pytest.fixture
def small_groups(monkeypatch):
    """Of 25 rows: the first item is too long for one, and the next four share one."""
    monkeypatch.setattr(_linear, "_is_small", lambda hidden, weight: False)
    monkeypatch.setattr(products, "BLOCK", 4)
    for place in ("ON_CPU", "WITH_ONEDNN", "ON_GPU"):
        monkeypatch.setattr(groups, place, groups.Budget(0, 25))


@pytest.fixture(params=["whole", "in groups"])
def either_route(request):
    if request.param == "in groups":
        request.getfixturevalue("small_groups")


@pytest.fixture(
    params=[
        "whole",
        "blas",
        pytest.param("onednn", marks=pytest.mark.skipif(not torch.backends.mkl.is_available(), reason="needs x86")),
        "operators",
        pytest.param("emulator", marks=pytest.mark.emulator),
        pytest.param("emulator-whole", marks=pytest.mark.emulator),
        pytest.param("cuda", marks=pytest.mark.cuda_tensors),
        pytest.param("cuda-whole", marks=pytest.mark.cuda_tensors),
        pytest.param("cuda-operators", marks=pytest.mark.cuda_tensors),
    ]
)
def device(request, monkeypatch):
    route = request.param
    if not route.endswith("whole"):
        request.getfixturevalue("small_groups")
    monkeypatch.setattr(products, "is_blas_slow", lambda: route == "onednn")
    if route.endswith("operators"):
        monkeypatch.setattr(_views, "is_plain", lambda tensor: False)
    if route.startswith("emulator"):
        emulate(monkeypatch, torch.is_floating_point)
    return "cuda" if route.startswith("cuda") else "cpu"


def head(device="cpu", dtype=torch.float32, width=8):
    generator = torch.Generator().manual_seed(1)
    return [torch.randn(shape, generator=generator).to(device, dtype) for shape in [(30, 7, width), (11, width), 11]]


def unfused(hidden, weight, bias, *rest, **options):
    logits = F.linear(hidden.double(), weight.double(), None if bias is None else bias.double())
    return ctc_loss(logits.cpu(), *rest, zero_infinity=True, use_softmax=True, **options)


def results(loss, inputs, rest=REST, trained=(0, 1, 2), scale=1, **options):
    """The loss, and the gradients for an upstream one that differs between items."""
    inputs = [x.detach().requires_grad_() if index in trained else x for index, x in enumerate(inputs)]
    result = loss(*inputs, *rest, **options)
    upstream = scale * torch.arange(2, 2 + result.numel()).reshape(result.shape).to(result)
    return result.detach(), *torch.autograd.grad(result, [inputs[index] for index in trained], upstream)


def assert_near(got, want, tolerance=1e-5):
    for ours, exact in zip(got, want, strict=True):
        assert ours.shape == exact.shape
        assert (ours.cpu().double() - exact.cpu()).norm() <= tolerance * exact.double().norm().item()


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float64, 1e-12)])
def test_every_reduction(device, reduction, dtype, tolerance):
    got = results(fused, head(device, dtype), reduction=reduction)
    assert {each.dtype for each in got} == {dtype}
    assert_near(got, results(unfused, head(device, dtype), reduction=reduction), tolerance)


@pytest.mark.parametrize("junk", [torch.nan, torch.inf, -torch.inf, 3e38, 1e6])
def test_padded_frames_may_hold_anything(device, junk):
    hidden, *others = head(device)
    got = results(fused, [hidden.masked_fill(IS_PADDING.to(device), junk), *others])
    assert_near(got, results(unfused, head(device)))
    assert not got[1].cpu().masked_select(IS_PADDING).any()


@pytest.mark.parametrize("junk", [torch.nan, torch.inf, -torch.inf])
def test_a_frame_that_counts_may_not(device, junk):
    hidden, weight, bias = head(device)
    hidden[2, 1, 3] = junk
    loss, by_hidden, by_weight, by_bias = results(fused, [hidden, weight.abs(), bias])
    assert all(each.isnan().all() for each in (loss, by_hidden[2, 1], by_weight, by_bias))


@pytest.mark.parametrize("trained", [(0,), (1,), (2,), (1, 2)])
@pytest.mark.parametrize("width", [5, 6])  # only a narrow weight takes the bias as a column
def test_any_part_may_be_frozen(device, trained, width):
    assert_near(*(results(loss, head(device, width=width), trained=trained) for loss in (fused, unfused)))


@pytest.mark.parametrize("width", [5, 6])
def test_a_bias_of_minus_infinity_masks_a_class(device, width):
    hidden, weight, bias = head(device, width=width)
    bias[10] = -torch.inf
    rest = TARGETS.clamp(max=9), FRAMES, LENGTHS
    assert_near(*(results(loss, [hidden, weight, bias], rest) for loss in (fused, unfused)))


def test_other_forms(device):
    hidden, weight, bias = head(device, width=5)
    flat = TARGETS[torch.arange(6) < LENGTHS[:, None]] - 1, FRAMES.tolist(), LENGTHS.numpy()
    for inputs, rest, options in [
        ([hidden.transpose(0, 1), weight.T.contiguous().T, bias], REST, {"batch_first": True}),
        ([hidden, weight, bias.repeat_interleave(2)[::2]], flat, {"blank": -1}),
        ([hidden, weight, None], REST, {"trained": (0, 1)}),
        ([hidden[:, 5], weight, bias], (TARGETS[5], 22, 6), {"reduction": "none"}),
        ([hidden[:, :0], weight, bias], [each[:0] for each in REST], {}),
        ([hidden, weight, bias], (TARGETS, 0 * FRAMES, 0 * LENGTHS), {}),
        ([hidden[..., :0], weight[:, :0], bias], REST, {}),
    ]:
        assert_near(*(results(loss, inputs, rest, **options) for loss in (fused, unfused)))


def test_an_impossible_item_is_infinite_and_spoils_no_gradient(device):
    loss, *grads = results(linear_ctc_loss, head(device))
    assert loss == torch.inf
    assert_near(grads, results(unfused, head(device))[1:])


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.bfloat16, 3e-2), (torch.float16, 4e-3)])
def test_autocast(device, dtype, tolerance):
    hidden, *others = head(device)
    got = results(torch.autocast(device, dtype)(fused), [hidden.to(dtype), *others])
    assert [each.dtype for each in got] == [torch.float32, dtype, torch.float32, torch.float32]
    assert_near(got, results(unfused, head(device)), tolerance)
    assert not torch.allclose(got[2], results(fused, [hidden.to(dtype).float(), *others])[2], rtol=1e-4)


def test_a_loss_scale_saves_float16s_small_gradients(device):
    hidden, weight, bias = head(device, torch.float16)
    bias[10], rest = -16, (TARGETS.clamp(max=9), FRAMES, LENGTHS)
    got, want = (results(loss, [hidden / 8, weight, bias], rest, scale=1024)[3][10] for loss in (fused, unfused))
    assert want > 0
    assert_close(got, want, rtol=0.1, atol=0)


def test_a_loss_scale_saves_a_float16_inputs_gradient_under_bfloat16_autocast(device):
    hidden, weight, bias = head(device)
    inputs, losses = [hidden.half(), weight * 1e-6, bias], (torch.autocast(device, torch.bfloat16)(fused), unfused)
    assert_near(*(results(loss, inputs, trained=(0,), scale=2**20) for loss in losses), 3e-2)


@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_backward_can_be_repeated_but_not_differentiated(device, reduction):
    inputs = [x.requires_grad_() for x in head(device)]
    ours, theirs = (loss(*inputs, *REST, reduction=reduction).sum() for loss in (fused, unfused))
    for scale in (1, 3, 1):
        got, want = (torch.autograd.grad(scale * loss, inputs, retain_graph=True) for loss in (ours, theirs))
        assert_near(got, want)
        for grad in got:
            grad.fill_(7)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        torch.autograd.grad(ours, inputs, create_graph=True)[1].square().sum().backward()
    with pytest.raises(NotImplementedError, match="no forward-mode derivative"):
        torch.func.jvp(lambda weight: fused(inputs[0], weight, None, *REST), (inputs[1],), (inputs[1],))


@pytest.mark.parametrize("use_reentrant", [False, True])
@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_activation_checkpointing(device, use_reentrant, reduction):
    inputs = [x.requires_grad_() for x in head(device)]
    loss = checkpoint(lambda *inputs: fused(*inputs, *REST, reduction=reduction), *inputs, use_reentrant=use_reentrant)
    loss.sum().backward()
    want = torch.autograd.grad(unfused(*inputs, *REST, reduction=reduction).sum(), inputs)
    assert_near([x.grad for x in inputs], want)


def test_labels_may_change_between_the_passes(device):
    inputs, buffers = [x.requires_grad_() for x in head(device)], [tensor.numpy().copy() for tensor in REST]
    losses = fused(*inputs, *map(torch.from_numpy, buffers), reduction="none"), unfused(*inputs, *REST, reduction="sum")
    for buffer in buffers:
        buffer[:] = 1
    assert_near(*(torch.autograd.grad(loss.sum(), inputs) for loss in losses))


def test_gradients_by_torch_func(device):
    hidden, weight, bias = head(device)
    weights = torch.stack([weight, 2 * weight])
    got = torch.vmap(torch.func.grad(lambda weight: fused(hidden, weight, bias, *REST)))(weights)
    assert_near(got, [results(unfused, [hidden, weight, bias])[2] / 2 for weight in weights])


@pytest.mark.parametrize("reduction", ["none", "frame_mean"])
def test_it_compiles_once_for_any_size(device, reduction):
    torch.compiler.reset()
    compiled = torch.compile(partial(fused, reduction=reduction), fullgraph=True, dynamic=True, backend="aot_eager")
    for items in (7, 5):
        (hidden, *others), rest = head(device), [tensor[:items].clone() for tensor in REST]
        inputs = [hidden[:, :items].clone(), *others]
        with torch._dynamo.config.patch(error_on_recompile=True):
            assert_near(results(compiled, inputs, rest), results(unfused, inputs, rest, reduction=reduction))


@needs_torchscript
@pytest.mark.filterwarnings("ignore:`torch.jit", "ignore::torch.jit.TracerWarning")
def test_it_is_traced():
    traced = torch.jit.trace(lambda *given: fused(*given), (*(each.requires_grad_() for each in head()), *REST))
    inputs = [2 * each for each in head()]
    assert_near(results(traced, inputs), results(unfused, inputs))


def test_only_small_logits_are_held_whole():
    def is_held(rows, classes, width):
        return _linear._is_small(torch.zeros(()).expand(rows, 1, width), torch.zeros(classes, width))

    assert is_held(400_000, 32, 768) and is_held(500, 5000, 256)
    assert not is_held(400_000, 300, 64) and not is_held(2000, 5000, 256)


def test_it_exports():
    class Model(torch.nn.Module):
        def forward(self, *arguments):
            return fused(*arguments)

    exported = torch.export.export(Model(), (*head(), *REST)).module()
    assert_near(results(exported, head()), results(unfused, head()))


@pytest.mark.parametrize(("reduction", "wanted"), [(0, [0, 0, 0]), (2, [1, 1, 1]), (1, [0, 1, 0])])
def test_opcheck(device, reduction, wanted):
    inputs, constants = head(device), ([0, reduction, 1, 1, 0, 0], torch.float32)
    loss = autograd.forward(*inputs, *REST, *constants, wanted)[0]
    torch.library.opcheck(autograd.backward.operator, (loss, *inputs, *REST, *constants, wanted))
    leaves = [x.requires_grad_() for x in inputs]
    torch.library.opcheck(autograd.forward.operator, (*leaves, *REST, *constants, wanted))


def test_meta_tensors_give_shapes():
    got = results(fused, head("meta"), reduction="none")
    assert [each.shape for each in got] == [(7,), (30, 7, 8), (11, 8), (11,)]


@pytest.mark.parametrize(
    "place", [pytest.param("cpu", marks=pytest.mark.emulator), pytest.param("cuda", marks=pytest.mark.cuda_tensors)]
)
@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("moved", [1, 3])
def test_labels_that_stay_on_the_gpu(monkeypatch, either_route, place, reduction, moved):
    want = results(unfused, head(), reduction=reduction)
    if place == "cpu":  # int32 stands for the GPU's integers
        emulate(monkeypatch, lambda tensor: tensor.is_floating_point() or tensor.dtype == torch.int32)
    (hidden, *others), rest = (
        head(place),
        [*(each.int().to(place) for each in REST[:moved]), *map(torch.clone, REST[moved:])],
    )
    inputs = [hidden.masked_fill(IS_PADDING.to(place), torch.nan), *others]
    assert_near(results(fused, inputs, rest, reduction=reduction, check_labels=False), want)
    rest[1][5] = 31
    losses = fused(*inputs, *rest, reduction="none", check_labels=False)
    assert losses.isnan().tolist() == [item == 5 for item in range(7)]


@pytest.mark.cuda_tensors
def test_a_step_is_captured_in_a_cuda_graph(either_route):
    inputs, rest, graph = head("cuda"), [each.cuda() for each in REST], torch.cuda.CUDAGraph()

    def step():
        leaves = [x.detach().requires_grad_() for x in inputs]
        return torch.autograd.grad(2 * fused(*leaves, *rest, check_labels=False), leaves)

    step()
    with torch.cuda.graph(graph):
        grads = step()
    rest[1][0] = 17
    graph.replay()
    assert_near(grads, results(unfused, inputs, [each.cpu() for each in rest])[1:])


@pytest.mark.cuda_tensors
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_a_step_with_labels_on_the_host_does_not_wait(either_route):
    inputs = [x.requires_grad_() for x in head("cuda")]
    torch.cuda.set_sync_debug_mode("error")
    try:
        fused(*inputs, *REST).backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.cuda_tensors
@pytest.mark.parametrize(("classes", "share"), [(3000, 1.05), (30_000, 0.25)])
def test_a_gpu_needs_no_more_memory_than_for_the_unfused_loss(classes, share):
    def rise_in_peak(loss):
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        torch.autograd.grad(loss(), inputs)
        return torch.cuda.max_memory_allocated() - before

    inputs = [torch.randn(size, device="cuda", requires_grad=True) for size in [(300, 32, 16), (classes, 16), classes]]
    rest = torch.ones(32, 5, dtype=torch.int64), [300] * 31 + [20], [5] * 32
    plain = min(rise_in_peak(lambda: ctc_loss(F.linear(*inputs), *rest, use_softmax=True)) for _ in range(2))
    assert min(rise_in_peak(lambda: fused(*inputs, *rest)) for _ in range(2)) < share * plain


@pytest.mark.parametrize(("reduction", "passes"), [("mean", 3), ("none", 4)])
def test_only_the_frames_that_count_are_multiplied(monkeypatch, small_groups, reduction, passes):
    class Count(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args, kwargs):
            if "mm" in function.__name__:
                sizes.append(args[-2].numel() * args[-1].shape[1] // (8 * 11))
            return function(*args, **kwargs)

    sizes = []
    monkeypatch.setattr(products, "is_blas_slow", lambda: False)
    monkeypatch.setattr(_views, "is_plain", lambda tensor: True)
    with Count():
        results(fused, head(), trained=(0, 1), reduction=reduction)
    assert sorted(sizes) == sorted([30, 21, 22, 14] * passes)


def test_onednn_sees_few_shapes_with_few_spare_rows():
    room_for = products.OneDnnProducts(*head()[1:], 0).room_for
    rooms = [room_for(rows) for rows in range(4000)]
    assert len(set(rooms)) <= 40 and rooms == sorted(rooms)
    assert all(rows <= room <= max(rows + 32, 1.125 * rows) for rows, room in enumerate(rooms))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"hidden": head()[0].numpy()}, TypeError, "hidden must be a tensor"),
        ({"hidden": head()[0][None]}, ValueError, r"hidden must be \(T, B, D\)"),
        ({"weight": torch.nn.Linear(8, 11)}, TypeError, "weight must be a tensor, got a Linear"),
        ({"weight": head()[1].T}, ValueError, r"D = 8, got shape \(8, 11\)"),
        ({"weight": head()[1].double()}, TypeError, "weight is torch.float64, but hidden is torch.float32"),
        ({"weight": head()[1][:0], "bias": None}, ValueError, "class"),
        ({"bias": TARGETS}, TypeError, "bias must be one of float16, "),
        ({"bias": torch.zeros(10)}, ValueError, "V = 11"),
        ({"bias": torch.zeros(11, device="meta")}, ValueError, "bias is on meta, but hidden is on cpu"),
        ({"targets": TARGETS.index_fill(0, torch.tensor(5), 11)}, ValueError, "label 11 at position 0 of item 5"),
        ({"input_lengths": FRAMES + 1}, ValueError, "31"),
        ({"reduction": "average"}, ValueError, "reduction must be one of"),
    ],
)
def test_errors_name_their_cause(either_route, change, error, message):
    names = ["hidden", "weight", "bias", "targets", "input_lengths", "target_lengths"]
    with pytest.raises(error, match=message):
        linear_ctc_loss(**dict(zip(names, [*head(), *REST], strict=True)) | change)
