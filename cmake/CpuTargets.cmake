# The targets that micro-kernels are compiled for. Each takes the files with certain suffixes:
#   _simd.c   written once for any vector         _dot.c   products of four bytes at once
#   _float.c  products, for any type of factor    _i8mm.c  Arm's int8 matrix products
# Any other file is compiled once, for the baseline.
macro(ferry_cpu_target name suffixes)
  foreach(suffix ${suffixes})
    list(APPEND FERRY_CPU_TARGETS_${suffix} ${name})
  endforeach()
  set(FERRY_CPU_FLAGS_${name} ${ARGN})
endmacro()

ferry_cpu_target(portable "simd;float" -DCPU_PORTABLE)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  ferry_cpu_target(avx2 "simd;float" -mavx2 -mfma -mf16c -mbmi2)
  ferry_cpu_target(avxvnni dot ${FERRY_CPU_FLAGS_avx2} -mavxvnni)
  ferry_cpu_target(avx512 "simd;float" ${FERRY_CPU_FLAGS_avx2}
                   -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  ferry_cpu_target(avx512vnni dot ${FERRY_CPU_FLAGS_avx512} -mavx512vnni)
  ferry_cpu_target(avx512bf16 float ${FERRY_CPU_FLAGS_avx512} -mavx512bf16 -DCPU_FACTORS_BF16)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  ferry_cpu_target(neon "simd;float")
  ferry_cpu_target(neondot dot -march=armv8.2-a+dotprod)
  ferry_cpu_target(i8mm i8mm -march=armv8.2-a+dotprod+i8mm)
endif()

# Adds the given sources to a backend, and those of backends/common.
function(ferry_add_cpu_sources backend)
  file(GLOB common CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/backends/common/*.c)
  target_include_directories(${backend} PRIVATE ${PROJECT_SOURCE_DIR}/backends)
  foreach(source ${ARGN} ${common})
    if(NOT source MATCHES "_(simd|dot|float|i8mm)\\.c$")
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
        target_sources(${backend} PRIVATE $<TARGET_OBJECTS:${objects}>)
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
