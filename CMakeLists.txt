cmake_minimum_required(VERSION 3.18...3.31)
project(ctcfast LANGUAGES CXX)

option(CTCFAST_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "ctcfast needs GCC or Clang: its kernels use their vector extensions.")
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(OpenMP COMPONENTS CXX)
if(OpenMP_CXX_FOUND)
  link_libraries(OpenMP::OpenMP_CXX)
else()
  message(WARNING "OpenMP was not found: ctcfast will run on one thread.")
endif()

if(CTCFAST_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -g -O1)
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
  Python_add_library(${name} MODULE WITH_SOABI ${name}.cpp ${ARGN})
  target_include_directories(${name} PRIVATE ${package})
  target_link_libraries(${name} PRIVATE Python::NumPy)
  target_compile_definitions(${name} PRIVATE NPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION)
  install(TARGETS ${name} DESTINATION ctcfast/${folder})
endfunction()

add_cython_module(_arguments scan)
add_cython_module(. _memory)
add_cython_module(_decoding _parts)
add_cython_module(_decoding _search)
add_cython_module(cuda _call)
add_cython_module(cuda _launcher)
add_cython_module(jax _handler)
add_cython_module(torch _step)
add_cython_module(torch _gpu_step)
add_cython_module(. _cpu ${package}/simd/dispatch.cpp)

# One kernel source, built for each instruction set and precision into a namespace of its own.
# The baseline is linked first, so a standard-library function that they share is one that runs anywhere.
function(add_kernels isa precisions)
  foreach(precision ${precisions})
    set(build ${isa}_${precision})
    string(REGEX MATCH "[0-9]+" bits ${precision})
    add_library(${build} OBJECT ${package}/simd/kernels.cpp)
    target_compile_definitions(${build} PRIVATE CTCFAST_BUILD=${build} CTCFAST_BITS=${bits}
                                                CTCFAST_FAIR=$<STREQUAL:${precision},fair_float32>)
    # Without contraction, two inlined copies of one loop round alike; fused multiply-adds are spelt out.
    target_compile_options(${build} PRIVATE ${ARGN} -ffp-contract=off -Wno-psabi)
    target_link_libraries(_cpu PRIVATE ${build})
  endforeach()
endfunction()

add_kernels(baseline "float32;float64")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(avx2 "float32;fair_float32;float64" -mavx2 -mfma -mf16c)
  add_kernels(avx512 "float32;fair_float32;float64" -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma -mf16c)
endif()
