"""What ctcfast is meant to reach on an H100. `tools/check_gpu.py` gathers the lines that this prints."""

from shapes import significant

# name: (what is measured, the floor, the goal)
TARGETS = {
    "import": ("changing the import, times as fast as cuDNN, worst shape", 1.0, 1.3),
    "small step": ("a small PyTorch step from raw logits, times as fast as PyTorch, worst shape", 2.5, 4),
    "cupy": ("the CuPy call, times as fast as PyTorch, worst shape", 8, 15),
    "kernels": ('kernels on the shape "30 seconds", µs', 350, 200),
    "jax": ("a JAX step, times as fast as optax, worst shape", 5, 20),
    "alignment": ("aligning 32 items, times as fast as torchaudio, worst shape", 30, 100),
}


def judge(name, values):
    """By the worst of the values, if there are any. A time is better when it is lower, as its goal shows."""
    title, floor, goal = TARGETS[name]
    if not values:
        return
    worst = min(values) if goal > floor else max(values)
    is_met = worst >= floor if goal > floor else worst <= floor
    print(f"floor {'met' if is_met else 'missed'}: {title}: {significant(worst)} (floor {floor}, goal {goal})")
