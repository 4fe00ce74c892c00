ferry_add_tests(train_backend m ferry_backend_cpu ${CMAKE_DL_LIBS})
target_compile_definitions(test_train_backend PRIVATE $<$<BOOL:${FERRY_HAS_ONEDNN}>:FERRY_HAS_ONEDNN>)

# The checks again, with AVX-512 emulated as in tests/cpu/emulated.
find_path(SIMDE_FOLDER simde/x86/avx512.h)
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  return()
elseif(NOT SIMDE_FOLDER)
  ferry_skip_test(train_emulated "SIMDe is not installed")
  return()
endif()
set(emulation ${PROJECT_SOURCE_DIR}/tests/cpu/emulated)
file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/backends/train/kernels/*_simd.c)
add_library(emulated_train_kernels OBJECT ${kernels})
target_include_directories(emulated_train_kernels PRIVATE ${PROJECT_SOURCE_DIR}/backends)
target_include_directories(emulated_train_kernels SYSTEM PRIVATE ${emulation}/include)
target_compile_definitions(emulated_train_kernels PRIVATE CPU_TARGET=avx512 CPU_EMULATED)
target_compile_options(emulated_train_kernels PRIVATE -O1 -Wno-psabi)
target_link_libraries(emulated_train_kernels PRIVATE ferry_headers)

add_executable(test_train_emulated ${emulation}/processor.c gradient_check.c descent_test.c
               elementwise_test.c fused_test.c layer_test.c)
target_link_libraries(test_train_emulated PRIVATE test_support m ferry_backend_cpu emulated_kernels
                      emulated_train_kernels)
set_target_properties(test_train_emulated PROPERTIES
  ENABLE_EXPORTS ON RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(test_train_emulated ferry_backend_train)
add_test(NAME train_emulated COMMAND test_train_emulated)
