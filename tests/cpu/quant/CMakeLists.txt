ferry_add_tests(cpu_quant ferry_backend_cpu)
target_compile_definitions(test_cpu_quant PRIVATE USES_ONEDNN=$<BOOL:${FERRY_HAS_ONEDNN}>)
