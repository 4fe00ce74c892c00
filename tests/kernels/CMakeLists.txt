ferry_add_tests(kernels m ferry_backend_cpu ferry_backend_train)
# Where the backends lack the portable kernels, this program has them, and chooses the tables itself.
if(FERRY_CPU_TARGET_FOR_TESTS)
  target_sources(test_kernels PRIVATE ${PROJECT_SOURCE_DIR}/backends/cpu/base/kernels.c
                 ${PROJECT_SOURCE_DIR}/backends/train/kernels/kernels.c)
  target_compile_definitions(test_kernels PRIVATE CPU_BASELINE=portable
                             CPU_LEFT_OUT=0${FERRY_CPU_LEFT_OUT})
  target_link_libraries(test_kernels PRIVATE ferry_backend_cpu_portable
                        ferry_backend_train_portable)
endif()
