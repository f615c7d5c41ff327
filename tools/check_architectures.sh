#!/usr/bin/env bash
# Compiles the kernels of every dtype for every GPU architecture, with NVRTC and no GPU, and fails if one spills
# registers. Then it does so with CUDA 12, for the older cards that only that has. It needs the extra `test` installed.
source "$(dirname "$0")/common.sh"

pytest -n 2 --every-architecture tests/gpu/test_nvrtc.py "$@"

venv cuda12 python3 ".[cuda12,test-light]"
"$work/cuda12/bin/pytest" -n 2 --every-architecture tests/gpu/test_nvrtc.py "$@"
