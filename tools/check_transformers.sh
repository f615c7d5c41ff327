#!/usr/bin/env bash
# Runs the Hugging Face tests on old releases of transformers: those given, or else the oldest, the first with Parakeet
# and the last that ignores `loss_function`. It needs the extra `test` installed, and leaves that environment as it is.
source "$(dirname "$0")/common.sh"

(($#)) || set -- 4.46.1 4.57.6 5.20.0
for release in "$@"; do
    echo "transformers $release"
    pip install --quiet --no-compile --no-warn-conflicts --target "$work/$release" "transformers==$release"
    # The installed huggingface-hub names a pytest plugin that the old one lacks.
    PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTHONPATH="$work/$release" pytest -q tests/bridges/test_transformers.py \
      tests/bridges/test_generate.py tests/decoding/test_pretrained.py
done
