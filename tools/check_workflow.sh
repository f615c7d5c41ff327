#!/usr/bin/env bash
# Checks the release workflow, its settings and these scripts as far as that goes without running them.
# It needs micromamba.
source "$(dirname "$0")/common.sh"

conda_env linters actionlint shellcheck
PATH=$work/linters/bin:$PATH
actionlint .github/workflows/*.yml
shellcheck --external-sources --source-path=SCRIPTDIR .ci/run tools/*.sh

venv tools python3 "$(grep -oP 'cibuildwheel==[\d.*]+' .github/workflows/release.yml)"
for platform in linux macos windows; do
  "$work/tools/bin/cibuildwheel" --platform "$platform" --print-build-identifiers
done
