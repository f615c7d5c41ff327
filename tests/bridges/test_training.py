"""The PyTorch bridge in real use: an optimiser and several processes."""

import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close

import ctcfast.torch
from ctcfast import _cpu
from ctcfast.torch import _linear


def task():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.Tanh(), torch.nn.Linear(32, 6)).double()
    targets = torch.randint(1, 6, (4, 5))
    inputs = torch.randn(6, 8)[targets.repeat_interleave(4, 1).T] + 0.3 * torch.randn(20, 4, 8)
    return model, inputs.double(), (targets, torch.tensor([20, 16, 12, 20]), torch.tensor([5, 4, 3, 5]))


def test_a_model_follows_the_same_loss_curve():
    curves = []
    for criterion in (torch.nn.CTCLoss(), ctcfast.torch.CTCLoss()):
        model, inputs, rest = task()
        optimiser, curve = torch.optim.Adam(model.parameters(), 0.03), []
        for _ in range(60):
            optimiser.zero_grad()
            loss = criterion(model(inputs).log_softmax(2), *rest)
            loss.backward()
            optimiser.step()
            curve.append(loss.item())
        curves.append(curve)
    assert curves[1] == pytest.approx(curves[0], rel=1e-7)
    assert curves[1][-1] < curves[1][0] / 4


class Fused(torch.nn.Module):
    def __init__(self, model, reduction):
        super().__init__()
        self.encoder, self.head, self.reduction = model[:-1], model[-1], reduction

    def forward(self, inputs, *rest):
        head = self.head.weight, self.head.bias
        return ctcfast.torch.linear_ctc_loss(self.encoder(inputs), *head, *rest, reduction=self.reduction)


def one_rank(rank, store):
    _linear.FEW_CLASSES = _linear.FEW_LOGITS = 0
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    for reduction in ("mean", "batch_mean"):
        model, inputs, rest = task()
        criterion, mine = ctcfast.torch.CTCLoss(reduction=reduction, use_softmax=True), slice(rank, None, 2)
        want = torch.autograd.grad(criterion(model(inputs), *rest), list(model.parameters()))
        shared = torch.nn.parallel.DistributedDataParallel(model)
        criterion(shared(inputs[:, mine]), *(tensor[mine] for tensor in rest)).backward()
        assert_close(tuple(parameter.grad for parameter in model.parameters()), want)

        fused = torch.nn.parallel.DistributedDataParallel(Fused(task()[0], reduction), gradient_as_bucket_view=True)
        for _ in range(3):
            fused.zero_grad()
            fused(inputs[:, mine], *(tensor[mine] for tensor in rest)).backward()
            assert_close(tuple(parameter.grad for parameter in fused.parameters()), want)
    torch.distributed.destroy_process_group()


def test_two_processes_give_the_gradient_of_the_whole_batch(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    ranks = [subprocess.Popen([sys.executable, __file__, str(rank), tmp_path / "store"]) for rank in range(2)]
    try:
        assert [rank.wait(200) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


def test_forked_loader_workers_can_call_the_loss(two_threads):
    x, rest = torch.randn(300, 8, 100), (torch.ones(8, 50, dtype=torch.int64), [300] * 8, [50] * 8)

    def loss(_):
        torch.set_num_threads(2)
        return ctcfast.torch.ctc_loss(x, *rest, use_softmax=True).item(), _cpu.last_call.threads

    want, threads = loss(None)
    assert threads == 2
    loader = torch.utils.data.DataLoader(
        range(4), num_workers=2, collate_fn=loss, multiprocessing_context="fork", timeout=60
    )
    assert list(loader) == [(want, 1)] * 4


if __name__ == "__main__":
    one_rank(int(sys.argv[1]), sys.argv[2])
