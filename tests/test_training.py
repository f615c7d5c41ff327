"""The PyTorch bridge in real use: an optimiser, several processes, and a Hugging Face model."""

import copy
import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close

import ctcfast.torch
from ctcfast import _cpu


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


def one_rank(rank, store):
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    for reduction in ("mean", "batch_mean"):
        model, inputs, rest = task()
        criterion, mine = ctcfast.torch.CTCLoss(reduction=reduction, use_softmax=True), slice(rank, None, 2)
        want = torch.autograd.grad(criterion(model(inputs), *rest), list(model.parameters()))
        shared = torch.nn.parallel.DistributedDataParallel(model)
        criterion(shared(inputs[:, mine]), *(tensor[mine] for tensor in rest)).backward()
        assert_close(tuple(parameter.grad for parameter in model.parameters()), want)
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


@pytest.mark.parametrize("reduction", ["sum", "mean"])
def test_wav2vec2_gets_its_stock_loss_and_gradients(reduction):
    transformers = pytest.importorskip("transformers", "5.27")
    torch.manual_seed(0)
    config = transformers.Wav2Vec2Config(
        vocab_size=7, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16,
        conv_dim=(8, 8), conv_kernel=(10, 3), conv_stride=(5, 2), num_conv_pos_embedding_groups=2,
        pad_token_id=6, ctc_loss_reduction=reduction,
    )  # fmt: skip
    stock = transformers.Wav2Vec2ForCTC(config).eval()
    ours = copy.deepcopy(stock)
    ours.loss_function = ctcfast.torch.transformers_loss
    batch = {
        "input_values": torch.randn(2, 300),
        "attention_mask": (torch.arange(300) < torch.tensor([[300], [170]])).long(),
        "labels": torch.tensor([[0, 6, 2, 2, 5], [-100, 3, 6, 1, -100]]),
    }
    losses = [model(**batch).loss for model in (ours, stock)]
    sum(losses).backward()
    assert "ctcfast" in losses[0].grad_fn.name()
    assert_close(*losses)
    assert_close(*([p.grad for p in model.parameters()] for model in (ours, stock)), rtol=1e-3, atol=1e-3)


if __name__ == "__main__":
    one_rank(int(sys.argv[1]), sys.argv[2])
