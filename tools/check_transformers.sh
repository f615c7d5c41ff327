#!/usr/bin/env bash
# Runs the Hugging Face tests on old releases of transformers: those given, or else the oldest, the first with Parakeet
# and the last that ignores `loss_function`. It needs the extra `test` installed, and leaves that environment as it is.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
for release in ${@:-4.46.1 4.57.6 5.20.0}; do
    echo "transformers $release"
    pip install --quiet --no-compile --no-warn-conflicts --target "$work/$release" "transformers==$release"
    # The installed huggingface-hub names a pytest plugin that the old one lacks.
    PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTHONPATH="$work/$release" pytest -q tests/test_transformers.py
done
