cmake_minimum_required(VERSION 3.26)
project(svmcore LANGUAGES C)

option(SVMCORE_PYTHON "Build the Python extension" ON)
option(SVMCORE_C_TESTS "Build the tests of the C core" OFF)
option(SVMCORE_WERROR "Treat warnings in the C core as errors" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
find_package(Threads REQUIRED)

add_library(core_options INTERFACE)
target_include_directories(core_options INTERFACE csrc)
target_compile_definitions(core_options INTERFACE _DEFAULT_SOURCE _DARWIN_C_SOURCE)
# No contraction: a fused multiply-add happens only where the source asks for one.
target_compile_options(core_options INTERFACE
  -Wall -Wextra -ffp-contract=off -fno-math-errno $<$<BOOL:${SVMCORE_WERROR}>:-Werror>)

file(GLOB portable_sources CONFIGURE_DEPENDS csrc/*/*.c)
file(GLOB vector_sources CONFIGURE_DEPENDS csrc/simd/*.c)
list(REMOVE_ITEM portable_sources ${vector_sources})
add_library(core STATIC ${portable_sources})
target_include_directories(core PUBLIC csrc)
target_link_libraries(core PRIVATE core_options PUBLIC Threads::Threads m)

# csrc/simd is compiled once for each instruction set and precision.
set(instruction_sets baseline)
if(CMAKE_OSX_ARCHITECTURES)
  set(processor "${CMAKE_OSX_ARCHITECTURES}")
else()
  set(processor "${CMAKE_SYSTEM_PROCESSOR}")
endif()
if(processor MATCHES "^(x86_64|AMD64|amd64)$")
  list(APPEND instruction_sets avx2 avx512)
  set(flags_avx2 -mavx2 -mfma)
  set(flags_avx512 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma)
  target_compile_definitions(core PRIVATE SVM_X86_BUILDS)
  # Only this file needs VNNI, and its user asks the CPU first.
  set_source_files_properties(csrc/simd/bytes.c PROPERTIES COMPILE_OPTIONS
    "$<$<IN_LIST:$<TARGET_PROPERTY:NAME>,avx512_f32$<SEMICOLON>avx512_f64>:-mavx512vnni>")
endif()
foreach(isa IN LISTS instruction_sets)
  foreach(bits 32 64)
    set(build ${isa}_f${bits})
    add_library(${build} OBJECT ${vector_sources})
    target_compile_definitions(${build} PRIVATE SVM_BUILD=${build} SVM_BITS=${bits})
    target_compile_options(${build} PRIVATE ${flags_${isa}})
    target_link_libraries(${build} PRIVATE core_options)
    target_sources(core PRIVATE $<TARGET_OBJECTS:${build}>)
  endforeach()
endforeach()

if(SVMCORE_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
  if(SKBUILD_SABI_VERSION)
    set(stable_abi USE_SABI ${SKBUILD_SABI_VERSION})
  endif()
  set(native ${CMAKE_CURRENT_SOURCE_DIR}/src/svmcore/_native)
  file(GLOB cython_sources CONFIGURE_DEPENDS ${native}/*.pyx ${native}/*.pxi)
  add_custom_command(
    OUTPUT _svmcore.c
    COMMAND Python::Interpreter -m cython -3 --module-name svmcore._native._svmcore
            ${native}/_svmcore.pyx -o _svmcore.c
    DEPENDS ${cython_sources}
    VERBATIM)
  python_add_library(_svmcore MODULE ${stable_abi} WITH_SOABI
                     ${CMAKE_CURRENT_BINARY_DIR}/_svmcore.c)
  set_target_properties(_svmcore PROPERTIES C_EXTENSIONS ON)
  target_link_libraries(_svmcore PRIVATE core)
  install(TARGETS _svmcore DESTINATION svmcore/_native)
endif()

if(SVMCORE_C_TESTS)
  enable_testing()
  add_subdirectory(tests/c)
endif()
