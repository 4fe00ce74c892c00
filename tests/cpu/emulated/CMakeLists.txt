# The float layers' tests again, with the AVX-512 kernels emulated by SIMDe, so that any x86-64
# machine checks them. The program's own definitions take the place of the backend's.
find_path(SIMDE_FOLDER simde/x86/avx512.h)
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  return()
elseif(NOT SIMDE_FOLDER)
  ferry_skip_test(cpu_emulated "SIMDe is not installed")
  return()
endif()
file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/backends/cpu/conv/*_simd.c
     ${PROJECT_SOURCE_DIR}/backends/cpu/gemm/*_simd.c
     ${PROJECT_SOURCE_DIR}/backends/cpu/layers/*_simd.c)
file(GLOB products CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/backends/cpu/gemm/*_float.c
     ${PROJECT_SOURCE_DIR}/backends/cpu/layers/*_float.c)
add_library(emulated_kernels OBJECT ${kernels} ${products})
target_compile_definitions(emulated_kernels PRIVATE CPU_TARGET=avx512)
add_library(emulated_bf16_kernels OBJECT ${products})
target_compile_definitions(emulated_bf16_kernels PRIVATE CPU_TARGET=avx512bf16 CPU_FACTORS_BF16)
foreach(target emulated_kernels emulated_bf16_kernels)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/backends)
  target_include_directories(${target} SYSTEM PRIVATE include)
  target_compile_definitions(${target} PRIVATE CPU_EMULATED)
  target_compile_options(${target} PRIVATE -O1 -Wno-psabi)
  target_link_libraries(${target} PRIVATE ferry_headers)
endforeach()

ferry_add_tests(cpu_emulated ferry_backend_cpu emulated_kernels emulated_bf16_kernels)
file(GLOB layer_tests CONFIGURE_DEPENDS ../layers/*.c)
target_sources(test_cpu_emulated PRIVATE ${layer_tests}
               ../conv/layers.c ../conv/shapes.c ../conv/fusion.c ../conv/precision.c
               ../conv/zeros.c)
target_compile_definitions(test_cpu_emulated PRIVATE TEST_ONEDNN=0 TEST_OPENBLAS=0)
set_target_properties(test_cpu_emulated PROPERTIES ENABLE_EXPORTS ON)
