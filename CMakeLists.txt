cmake_minimum_required(VERSION 3.26...3.31)

string(CONCAT advice
  "Its kernels use the vector extensions of GCC and Clang, which Visual Studio lacks. On Windows, put MinGW-w64's g++ "
  "on the PATH, and leave CXX unset or set it to g++. docs/install.md has the steps.")
if(CMAKE_HOST_WIN32 AND NOT CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  find_program(CMAKE_CXX_COMPILER NAMES g++ clang++)
  if(NOT CMAKE_CXX_COMPILER)
    message(FATAL_ERROR "ctcfast can't be built, as there is no g++ on the PATH. ${advice}")
  endif()
endif()

project(ctcfast LANGUAGES CXX)

# Clang for Microsoft's ABI is no way out: it has no POSIX threads.
if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang" OR CMAKE_CXX_SIMULATE_ID STREQUAL "MSVC")
  message(FATAL_ERROR "ctcfast can't be built with ${CMAKE_CXX_COMPILER}. ${advice}")
endif()

option(CTCFAST_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# With `-Cwheel.py-api=cp311`, scikit-build-core asks for the stable ABI, so that one wheel serves later Pythons too.
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT} NumPy)
if(SKBUILD_SABI_COMPONENT)
  set(abi USE_SABI ${SKBUILD_SABI_VERSION})
endif()

find_package(Threads REQUIRED)
link_libraries(Threads::Threads ${CMAKE_DL_LIBS})

if(MINGW)
  # Before Python 3.12, its headers take any compiler but Microsoft's for a 32-bit one.
  if(CMAKE_SIZEOF_VOID_P EQUAL 8)
    add_compile_definitions(MS_WIN64=)
  endif()
  # Python doesn't look on the PATH for a module's DLLs, so the compiler's own libraries go inside the modules.
  add_link_options(-static)
  # GCC aligns Windows' stack to 16 bytes only, and yet keeps wider vectors there with moves that need alignment.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wa,-muse-unaligned-vector-move>)
endif()

if(CTCFAST_SANITIZE)
  # With -O1, GCC takes over ten minutes for the instrumented AVX-512 kernels in float64.
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -g1 -Og)
  add_compile_definitions(CTCFAST_SANITIZE)
  add_link_options(-fsanitize=address,undefined)
endif()

set(package ${CMAKE_CURRENT_SOURCE_DIR}/src/ctcfast)
file(GLOB_RECURSE declarations ${package}/*.pxd)

function(add_cython_module folder name)
  add_custom_command(
    OUTPUT ${name}.cpp
    COMMAND Python::Interpreter -m cython --cplus -3 -I ${package}/..
            -X boundscheck=False,wraparound=False,cdivision=True
            ${package}/${folder}/${name}.pyx -o ${name}.cpp
    DEPENDS ${package}/${folder}/${name}.pyx ${declarations}
    VERBATIM)
  Python_add_library(${name} MODULE ${abi} WITH_SOABI ${name}.cpp ${ARGN})
  target_include_directories(${name} PRIVATE ${package})
  target_link_libraries(${name} PRIVATE Python::NumPy)
  # Between PyTorch's calls these modules run from a cold cache, where a jump through a stub is another miss.
  target_compile_options(${name} PRIVATE $<$<PLATFORM_ID:Linux>:-fno-plt>)
  target_compile_definitions(${name} PRIVATE NPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION)
  install(TARGETS ${name} DESTINATION ctcfast/${folder})
endfunction()

add_cython_module(_arguments fetch)
add_cython_module(_arguments graph)
add_cython_module(_arguments labels)
add_cython_module(_arguments problem)
add_cython_module(_arguments reader)
add_cython_module(_arguments views)
add_cython_module(_decoding _parts)
add_cython_module(_decoding _prefixes)
add_cython_module(_decoding _search)
add_cython_module(_runtime memory)
add_cython_module(cuda _call)
add_cython_module(cuda _cupy_queue)
add_cython_module(cuda _launcher)
add_cython_module(cuda _native)
add_cython_module(cuda _plan)
add_cython_module(cuda _queue)
add_cython_module(jax _gpu_handler)
add_cython_module(jax _handler)
add_cython_module(torch _cpu_steps)
add_cython_module(torch _eager)
add_cython_module(torch _passes)
add_cython_module(torch _views)
add_cython_module(. _cpu ${package}/simd/dispatch.cpp)

if(APPLE AND CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  # It is loaded at run time and not linked: see `load_libomp` in _runtime/threads.py.
  find_file(libomp libomp.dylib PATHS $ENV{CONDA_PREFIX}/lib /opt/homebrew/opt/libomp/lib /usr/local/opt/libomp/lib
            NO_DEFAULT_PATH NO_CACHE)
  if(libomp)
    message(STATUS "Found libomp, for threads: ${libomp}")
  else()
    message(WARNING "libomp was not found: without PyTorch, ctcfast will run on one thread. For more, run "
                    "`brew install libomp` or `conda install llvm-openmp`. You needn't build ctcfast again.")
  endif()
else()
  find_package(OpenMP COMPONENTS CXX)
  if(NOT OpenMP_CXX_FOUND)
    message(WARNING "OpenMP was not found: without PyTorch, ctcfast will run on one thread.")
  elseif(MINGW)
    # The flag, unlike the target, lets the linker choose the static library.
    target_compile_options(_cpu PRIVATE ${OpenMP_CXX_FLAGS})
    target_link_options(_cpu PRIVATE ${OpenMP_CXX_FLAGS})
  else()
    target_link_libraries(_cpu PRIVATE OpenMP::OpenMP_CXX)
  endif()
  if(OpenMP_CXX_FOUND AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
    # The calls that a prange compiles to go through _runtime/openmp.hpp, which shares PyTorch's threads.
    target_compile_definitions(_cpu PRIVATE CTCFAST_WRAPS_OPENMP)
    foreach(call GOMP_parallel GOMP_barrier omp_get_num_threads omp_get_thread_num)
      target_link_options(_cpu PRIVATE LINKER:--wrap=${call})
    endforeach()
  endif()
endif()

# One kernel source, built for each instruction set and precision into a namespace of its own.
# The baseline is linked first, so a standard-library function that they share is one that runs anywhere.
function(add_kernels isa precisions)
  foreach(precision ${precisions})
    set(build ${isa}_${precision})
    string(REGEX MATCH "[0-9]+" bits ${precision})
    add_library(${build} OBJECT ${package}/simd/kernels.cpp)
    target_compile_definitions(${build} PRIVATE CTCFAST_BUILD=${build} CTCFAST_BITS=${bits}
                                                CTCFAST_UNBIASED=$<STREQUAL:${precision},unbiased_float32>)
    target_include_directories(${build} PRIVATE ${package})
    # Without contraction, two inlined copies of one loop round alike; fused multiply-adds are spelt out.
    target_compile_options(${build} PRIVATE ${ARGN} -ffp-contract=off -Wno-psabi)
    target_link_libraries(_cpu PRIVATE ${build})
  endforeach()
endfunction()

add_kernels(baseline "float32;float64")
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" is_x86_64)  # of the target, which needn't be this machine
if(is_x86_64)
  target_compile_definitions(_cpu PRIVATE CTCFAST_HAS_AVX_KERNELS)
  add_kernels(avx2 "float32;unbiased_float32;float64" -mavx2 -mfma -mf16c)
  add_kernels(avx512 "float32;unbiased_float32;float64" -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma -mf16c)
endif()
