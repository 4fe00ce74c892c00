ferry_add_tests(cpu_conv ferry_backend_cpu)
find_library(OPENBLAS_LIBRARY libopenblas.so.0)
target_compile_definitions(test_cpu_conv PRIVATE
  TEST_ONEDNN=$<BOOL:${FERRY_HAS_ONEDNN}> TEST_OPENBLAS=$<BOOL:${OPENBLAS_LIBRARY}>)
