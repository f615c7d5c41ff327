#!/usr/bin/env bash
# Compiles and links for macOS, on Arm and on Intel, with Zig's Clang and its copy of Apple's headers. Nothing is run.
# It needs micromamba.
source "$(dirname "$0")/common.sh"

conda_env compiler zig=0.15
CONDA_OVERRIDE_OSX=11.0 conda_env with-libomp --platform osx-arm64 llvm-openmp
venv tools python3 uv

# build_for PROCESSOR APPLES_NAME_FOR_IT [FLAG...]: this machine's headers of Python stand in for those of a Mac.
build_for() {
  install_for "$1-apple-darwin" "$work/$1" numpy
  # Zig links no bundles, so each module becomes a shared library.
  cat > "$work/c++" << SCRIPT
#!/usr/bin/env bash
exec "$work/compiler/bin/zig" c++ -target $1-macos.11.0 ${*:3} "\${@/#-bundle/-shared}"
SCRIPT
  chmod +x "$work/c++"
  CXX=$work/c++ build_wheel tools "$1" -Cwheel.py-api=cp311 -Cinstall.strip=false \
    -Ccmake.define.CMAKE_SYSTEM_NAME=Darwin -Ccmake.define.Python_NumPy_INCLUDE_DIR="$work/$1/numpy/_core/include"
  python3 -m zipfile --extract "$wheel" "$work/$1"
  file "$work/$1"/ctcfast/_cpu.*so | grep "Mach-O 64-bit $2"
}

CONDA_PREFIX=$work/with-libomp build_for aarch64 arm64
grep "Found libomp" "$work/aarch64.log"
CONDA_PREFIX="" build_for x86_64 x86_64 -mevex512  # which Clang itself infers from AVX-512
grep -A 2 "libomp was not found" "$work/x86_64.log"
