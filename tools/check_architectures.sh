#!/usr/bin/env bash
# Compiles the kernels of every dtype for every GPU architecture, with NVRTC and no GPU, and fails if one spills
# registers. It needs the extra `test` installed.
source "$(dirname "$0")/common.sh"

pytest -n 2 --every-architecture tests/gpu/test_nvrtc.py "$@"
