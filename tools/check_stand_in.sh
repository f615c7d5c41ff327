#!/usr/bin/env bash
# Runs the GPU's tests under real CuPy with no GPU, on the stand-in driver. It needs the extra `test` installed.
source "$(dirname "$0")/common.sh"

pytest -n 2 --stand-in -m gpu "$@"
