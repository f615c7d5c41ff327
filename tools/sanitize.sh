#!/usr/bin/env bash
# Runs the tests of the CPU kernels and the search, and fuzzes the ARPA reader, under AddressSanitizer and
# UndefinedBehaviorSanitizer, in an environment of its own. GCC.
source "$(dirname "$0")/common.sh"

python3 -m venv "$work"
"$work/bin/pip" install --quiet -Ccmake.define.CTCFAST_SANITIZE=ON -Cinstall.strip=false ".[test]"
# Python itself links neither runtime, and keeps much of its memory until it exits.
LD_PRELOAD="$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libstdc++.so)" ASAN_OPTIONS=detect_leaks=0 \
  FUZZ_ROUNDS=100000 \
  "$work/bin/pytest" -s -q -m "not emulator and not gpu" \
  tests/test_{values,edge_cases,forms,errors,properties,alignment,cpu,threads,torch}.py \
  tests/test_{short_items,rivals,memory,foreign_input,greedy,candidates,torch_eager,linear,jax}.py \
  tests/test_{language_model,search,constraints,decoder,text_path,transcripts}.py "$@"
