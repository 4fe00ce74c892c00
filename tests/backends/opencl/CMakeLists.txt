if(NOT TARGET ferry_backend_opencl OR NOT TARGET PkgConfig::OPENCL)
  ferry_skip_test(opencl "the backend is not built, or the ICD loader is missing")
  return()
endif()

function(ferry_add_opencl_tests name)
  ferry_add_tests(${name} PkgConfig::OPENCL ${CMAKE_DL_LIBS} m)
  target_compile_definitions(test_${name} PRIVATE CL_TARGET_OPENCL_VERSION=120)
  set_tests_properties(${name} PROPERTIES RESOURCE_LOCK opencl_device)
endfunction()

ferry_add_opencl_tests(opencl)

# Oclgrind simulates a GPU, so this covers the kernels that a CPU device does not use.
find_program(OCLGRIND oclgrind)
if(NOT OCLGRIND)
  ferry_skip_test(opencl_oclgrind "Oclgrind is not installed")
elseif(NOT FERRY_SANITIZE)
  add_test(NAME opencl_oclgrind
           COMMAND ${OCLGRIND} --data-races --check-api --max-wgsize 16 --num-threads 1
                   $<TARGET_FILE:test_opencl>)
  set_tests_properties(opencl_oclgrind PROPERTIES SKIP_RETURN_CODE 77
    ENVIRONMENT FERRY_TEST_OPENCL=opencl.check=off # they would only launch each kernel again
    FAIL_REGULAR_EXPRESSION "Invalid (read|write)|data race|divergence|Oclgrind|OCLGRIND|Unaligned")
endif()
