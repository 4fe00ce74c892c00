# The targets that micro-kernels are compiled for. Each takes the files with certain suffixes:
#   _simd.c   written once for any vector         _dot.c   products of four bytes at once
#   _float.c  products, for any type of factor    _i8mm.c  Arm's int8 matrix products
#   _fp16.c   Arm's float16 arithmetic
# Any other file is compiled once, for the baseline.
set(FERRY_CPU_TARGETS "" CACHE STRING "The instruction sets to build kernels for; empty for all")

set(cpu_targets portable avx2 avxvnni avx512 avx512vnni avx512bf16 neon neonfp16 neondot i8mm)
set(cpu_target_needs_avxvnni avx2)
set(cpu_target_needs_avx512 avx2)
set(cpu_target_needs_avx512vnni avx2 avx512)
set(cpu_target_needs_avx512bf16 avx2 avx512)
set(cpu_target_needs_i8mm neondot)
set(wanted_cpu_targets portable)
if(NOT FERRY_CPU_TARGETS)
  set(wanted_cpu_targets ${cpu_targets})
endif()
foreach(name ${FERRY_CPU_TARGETS})
  if(NOT name IN_LIST cpu_targets)
    list(JOIN cpu_targets ", " cpu_targets)
    message(FATAL_ERROR "FERRY_CPU_TARGETS has \"${name}\"; use some of: ${cpu_targets}")
  endif()
  list(APPEND wanted_cpu_targets ${name} ${cpu_target_needs_${name}})
endforeach()

macro(ferry_cpu_target name feature suffixes)
  if(${name} IN_LIST wanted_cpu_targets)
    foreach(suffix ${suffixes})
      list(APPEND FERRY_CPU_TARGETS_${suffix} ${name})
    endforeach()
  else()
    string(APPEND FERRY_CPU_LEFT_OUT "|${feature}")
  endif()
  set(FERRY_CPU_FLAGS_${name} ${ARGN})
endmacro()

ferry_cpu_target(portable 0 "simd;float" -DCPU_PORTABLE)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  ferry_cpu_target(avx2 CPU_AVX2 "simd;float" -mavx2 -mfma -mf16c -mbmi2)
  ferry_cpu_target(avxvnni CPU_AVX_VNNI dot ${FERRY_CPU_FLAGS_avx2} -mavxvnni)
  ferry_cpu_target(avx512 CPU_AVX512 "simd;float" ${FERRY_CPU_FLAGS_avx2}
                   -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  ferry_cpu_target(avx512vnni CPU_AVX512_VNNI dot ${FERRY_CPU_FLAGS_avx512} -mavx512vnni)
  ferry_cpu_target(avx512bf16 CPU_AVX512_BF16 float ${FERRY_CPU_FLAGS_avx512}
                   -mavx512bf16 -DCPU_FACTORS_BF16)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # Every such processor has NEON, so only tests/kernels links the portable kernels.
  set(FERRY_CPU_TARGET_FOR_TESTS portable)
  list(APPEND wanted_cpu_targets neon)
  list(APPEND FERRY_CPU_FLAGS_portable -Os)
  ferry_cpu_target(neon CPU_NEON "simd;float")
  ferry_cpu_target(neonfp16 CPU_NEON_FP16 fp16 -march=armv8.2-a+fp16)
  ferry_cpu_target(neondot CPU_NEON_DOT dot -march=armv8.2-a+dotprod)
  ferry_cpu_target(i8mm CPU_NEON_I8MM i8mm -march=armv8.2-a+dotprod+i8mm)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^arm")
  ferry_cpu_target(neon CPU_NEON "simd;float" -march=armv7-a -mfpu=neon)
  # This NEON flushes subnormals, as all kernels do. GCC uses it for C's operators only under the
  # first of these flags, and the others take back the liberties that come with that one.
  if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
    list(APPEND FERRY_CPU_FLAGS_neon -funsafe-math-optimizations -fno-associative-math
         -fno-reciprocal-math -fsigned-zeros -ftrapping-math)
    # Its first pass of scheduling wants more than sixteen registers.
    list(APPEND FERRY_CPU_FLAGS_neon -fno-schedule-insns)
  endif()
endif()

# Adds the given sources to a backend, and those of backends/common.
function(ferry_add_cpu_sources backend)
  file(GLOB common CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/backends/common/*.c)
  target_include_directories(${backend} PRIVATE ${PROJECT_SOURCE_DIR}/backends)
  target_link_options(${backend} PRIVATE ${FERRY_HIDE_KERNEL_TABLES})
  foreach(source ${ARGN} ${common})
    if(FERRY_CPU_LEFT_OUT AND source MATCHES "/(kernels|processor)\\.c$")
      set_property(SOURCE ${source} APPEND PROPERTY COMPILE_DEFINITIONS
                   CPU_LEFT_OUT=0${FERRY_CPU_LEFT_OUT})
    endif()
    if(NOT source MATCHES "_(simd|dot|float|fp16|i8mm)\\.c$")
      target_sources(${backend} PRIVATE ${source})
      continue()
    endif()
    foreach(target ${FERRY_CPU_TARGETS_${CMAKE_MATCH_1}})
      set(objects ${backend}_${target})
      if(NOT TARGET ${objects})
        add_library(${objects} OBJECT)
        # Left to itself, GCC also packs the kernels' counters and pointers into vectors.
        target_compile_options(${objects} PRIVATE ${FERRY_CPU_FLAGS_${target}}
                               -fno-tree-slp-vectorize)
        target_compile_definitions(${objects} PRIVATE CPU_TARGET=${target})
        target_include_directories(${objects} PRIVATE ${PROJECT_SOURCE_DIR}/backends)
        target_link_libraries(${objects} PRIVATE ferry_headers)
        if("${target}" STREQUAL "${FERRY_CPU_TARGET_FOR_TESTS}")
          set_target_properties(${objects} PROPERTIES EXCLUDE_FROM_ALL ON)
        else()
          target_sources(${backend} PRIVATE $<TARGET_OBJECTS:${objects}>)
        endif()
      endif()
      target_sources(${objects} PRIVATE ${source})
    endforeach()
  endforeach()
endfunction()

# Gives a source CPU_INTERFACE_VERSION: a hash of the headers that cpu and train share.
function(ferry_define_cpu_interface_version source)
  file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/backends/cpu/interface/*.h
       ${PROJECT_SOURCE_DIR}/backends/common/*.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
  set(version "")
  foreach(header ${headers})
    file(SHA256 ${header} digest)
    string(SHA256 version "${version}${digest}")
  endforeach()
  string(SUBSTRING ${version} 0 12 version)
  set_property(SOURCE ${source} APPEND PROPERTY COMPILE_DEFINITIONS
               CPU_INTERFACE_VERSION="${version}")
endfunction()
