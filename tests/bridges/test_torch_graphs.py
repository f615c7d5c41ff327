"""The PyTorch bridge with streams and CUDA graphs."""

import pytest
import torch
import torch.nn.functional as F
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close

from ctcfast.torch import CTCLoss, _views, ctc_loss, linear_ctc_loss


def batch(seed):
    generator = torch.Generator().manual_seed(seed)
    logits, targets = torch.randn(37, 3, 24, generator=generator), torch.randint(1, 24, (3, 7), generator=generator)
    return logits, targets, torch.tensor([37, 11 + seed, 20]), torch.tensor([7, 1, 2 + seed % 4])


def expected(logits, *rest):
    leaf = logits.double().requires_grad_()
    loss = F.ctc_loss(leaf.log_softmax(2), *rest)
    return loss.detach().float(), torch.autograd.grad(loss, leaf)[0].float()


def step(logits, *rest, loss=ctc_loss, **options):
    leaf = logits.detach().requires_grad_()
    result = loss(leaf, *rest, use_softmax=True, **options)
    return result.detach(), torch.autograd.grad(result, leaf)[0]


def through_a_head(logits, *rest, use_softmax, **options):
    return linear_ctc_loss(logits, torch.eye(logits.shape[2], device=logits.device), None, *rest, **options)


def operators_in(graph):
    return [node.target for node in graph.nodes if "ctcfast" in str(node.target)]


@pytest.mark.needs("torch", "2.8")  # for the tag
@pytest.mark.parametrize("check_labels", [True, False])
@pytest.mark.parametrize("places", ["cpu cpu cpu", "cuda cpu cpu", "cuda cuda cuda"])
def test_the_compiler_may_capture_only_labels_that_stay_on_the_gpu(places, check_labels):
    graphs = []
    torch.compiler.reset()
    with FakeTensorMode():
        shapes = zip([(3, 7), (3,), (3,)], places.split(), strict=True)
        rest = [torch.empty(shape, dtype=torch.int64, device=place) for shape, place in shapes]
        loss = CTCLoss(check_labels=check_labels)
        compiled = torch.compile(loss, fullgraph=True, backend=lambda traced, _: graphs.append(traced.graph) or traced)
        compiled(torch.empty(37, 3, 24, device="cuda"), *rest)
    [forward] = operators_in(graphs[0])
    backward = getattr(torch.ops.ctcfast, forward.__name__.partition(".")[0].replace("forward", "backward")).default
    for operator in (forward, backward):
        assert (torch.Tag.cudagraph_unsafe in operator.tags) == (check_labels or "cpu" in places)


@pytest.mark.cuda_tensors
def test_an_exported_program_names_the_stored_operator():
    example = tuple(tensor.cuda() for tensor in batch(0))
    exported = torch.export.export(CTCLoss(use_softmax=True, check_labels=False), example)
    assert operators_in(exported.graph) == [torch.ops.ctcfast.forward.default]
    assert_close(exported.module()(*example).cpu(), expected(*batch(0))[0])


@pytest.mark.cuda_tensors
def test_a_training_step_is_captured_and_replays_on_new_data():
    buffers, graph = [tensor.cuda() for tensor in batch(0)], torch.cuda.CUDAGraph()
    step(*buffers, check_labels=False)
    with torch.cuda.graph(graph):  # any wait, or work on another stream, fails the capture
        results = step(*buffers, check_labels=False)
    for seed in (1, 2):
        for buffer, tensor in zip(buffers, batch(seed), strict=True):
            buffer.copy_(tensor)
        graph.replay()
        assert_close(results, expected(*batch(seed)), check_device=False)


@pytest.mark.cuda_tensors
@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
@pytest.mark.parametrize(("place", "check_labels"), [("cpu", True), ("cpu", False), ("cuda", True)])
@pytest.mark.parametrize("loss", [ctc_loss, through_a_head], ids=["logits", "head"])
@pytest.mark.parametrize("route", ["eager", "operators"])
def test_capturing_labels_that_pass_through_the_host_raises(monkeypatch, place, check_labels, loss, route):
    if route == "operators":
        monkeypatch.setattr(_views, "is_plain", lambda tensor: False)
    logits, *rest = batch(0)
    arguments = logits.cuda(), *(tensor.to(place) for tensor in rest)
    step(*arguments, loss=loss, check_labels=check_labels)
    with pytest.raises(RuntimeError, match="a CUDA graph can't capture"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        step(*arguments, loss=loss, check_labels=check_labels)


@pytest.mark.cuda_tensors
@pytest.mark.parametrize(("place", "check_labels"), [("cpu", True), ("cuda", True), ("cuda", False)])
def test_reduce_overhead_sees_each_steps_labels(place, check_labels):
    def model(logits, *rest, **options):
        return ctc_loss(logits + 1, *rest, **options)

    torch.compiler.reset()
    compiled = torch.compile(model, mode="reduce-overhead", fullgraph=True)
    for seed in range(5):  # it warms up, records, and then replays
        logits, *rest = batch(seed)
        torch.compiler.cudagraph_mark_step_begin()
        got = step(logits.cuda(), *(tensor.to(place) for tensor in rest), loss=compiled, check_labels=check_labels)
        assert_close(got, expected(logits, *rest), check_device=False)
    if not check_labels:
        assert torch._inductor.cudagraph_trees.get_manager(0, create_if_none_exists=False).new_graph_id().id == 2


@pytest.mark.cuda_tensors
@pytest.mark.parametrize("place", ["cpu", "cuda"])
def test_a_step_queues_on_pytorchs_stream_and_leaves_cupys_alone(place):
    import cupy

    logits, *rest = batch(0)
    source, arguments = logits.cuda(), [torch.zeros_like(logits).cuda(), *(tensor.to(place) for tensor in rest)]
    stream, cupy_stream = torch.cuda.Stream(), cupy.cuda.Stream(non_blocking=True).use()
    try:
        with torch.cuda.stream(stream):
            torch.cuda.synchronize()
            step(*arguments, check_labels=False)  # compiles, and fills the stream's pool: growing it may wait
            torch.cuda._sleep(10**9)
            arguments[0].copy_(source)
            got = step(*arguments, check_labels=False)
            assert not stream.query()
            assert_close(got, expected(logits, *rest), check_device=False)
        assert cupy.cuda.get_current_stream() is cupy_stream
    finally:
        cupy.cuda.Stream.null.use()
