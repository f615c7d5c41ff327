#!/usr/bin/env bash
# Runs the decoder's tests that need pyctcdecode, Flashlight or RapidOCR's real model. It needs the extra `test`
# installed, and leaves that environment as it is.
source "$(dirname "$0")/common.sh"

# pyctcdecode asks for NumPy 1, but runs on NumPy 2.
pip install --quiet --no-compile --no-warn-conflicts --target "$work/others" --no-deps pyctcdecode pygtrie
pip install --quiet --no-compile --no-warn-conflicts --target "$work/others" flashlight-text onnxruntime rapidocr
export PYTHONPATH="$work/others"
python -c "import flashlight, pyctcdecode, rapidocr"
pytest -q tests/decoding/test_pretrained.py tests/manual/test_decoding_page.py "$@"
pytest -q tests/manual/test_examples.py -k real_model "$@"
