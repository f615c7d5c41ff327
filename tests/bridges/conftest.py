import pytest


@pytest.fixture(
    params=[
        "cpu",
        pytest.param("emulator", marks=pytest.mark.emulator),
        pytest.param("cuda", marks=pytest.mark.cuda_tensors),
    ]
)
def device(request, monkeypatch):
    """Where to put the scores. The emulator takes tensors of floats on the CPU for those on a GPU."""
    import torch
    from host_tensors import emulate

    if request.param == "emulator":
        emulate(monkeypatch, torch.is_floating_point)
    return "cuda" if request.param == "cuda" else "cpu"
