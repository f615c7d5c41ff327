#!/usr/bin/env bash
# Builds for aarch64 Linux, and runs the light tests under emulation.
# It needs micromamba, and Debian's g++-aarch64-linux-gnu and qemu-user. Arguments go to pytest.
source "$(dirname "$0")/common.sh"

conda_env host python=3.11
conda_env arm --platform linux-aarch64 python=3.11
venv tools "$work/host/bin/python" uv
packages=$work/arm/lib/python3.11/site-packages
install_for aarch64-manylinux_2_28 "$packages" numpy

CXX=aarch64-linux-gnu-g++ _PYTHON_HOST_PLATFORM=linux_aarch64 build_wheel tools arm -Cwheel.py-api=cp311 \
  -Ccmake.define.CMAKE_SYSTEM_NAME=Linux \
  -Ccmake.define.Python_INCLUDE_DIR="$work/arm/include/python3.11" \
  -Ccmake.define.Python_NumPy_INCLUDE_DIR="$packages/numpy/_core/include"
install_for aarch64-manylinux_2_28 "$packages" "${wheel}[test-light]"

# Python takes this script for itself, so the processes that it starts are emulated too.
cat > "$work/arm/bin/emulated" << SCRIPT
#!/bin/sh
exec qemu-aarch64 -L /usr/aarch64-linux-gnu -0 "\$0" "$work/arm/bin/python3.11" "\$@"
SCRIPT
chmod +x "$work/arm/bin/emulated"
"$work/arm/bin/emulated" -m ctcfast config
# QEMU ignores a limit on memory.
"$work/arm/bin/emulated" -m pytest -q -n 2 --light \
  --deselect tests/cpu/test_cpu.py::test_a_failed_allocation_is_a_memory_error "$@"
