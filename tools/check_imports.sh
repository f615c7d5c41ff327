#!/usr/bin/env bash
# Checks the direction of imports against the contracts in pyproject.toml, with import-linter.
source "$(dirname "$0")/common.sh"

cp -r src/ctcfast pyproject.toml "$work"
cd "$work"
# It reads only Python, so each Cython module is stood in for by its import statements.
touch ctcfast/{search,simd}/__init__.py
find ctcfast -name '*.pyx' -o -name '*.pxd' | while read -r module; do
  sed -nE 's/^ *(from [^ ]+ )?c?import /\1import /p' "$module" >> "${module%.*}.py"
done
PYTHONPATH=. lint-imports --no-cache
