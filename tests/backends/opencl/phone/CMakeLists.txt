if(NOT TARGET ferry_backend_opencl OR NOT TARGET ferry_cli OR CMAKE_CROSSCOMPILING OR APPLE)
  return()
endif()

add_library(OpenCL-pixel SHARED library.c)
add_test(NAME opencl_phone_library COMMAND ferry_cli backends)
# The ICD loader is left without a driver.
set_tests_properties(opencl_phone_library PROPERTIES
  ENVIRONMENT "LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR};OCL_ICD_VENDORS=${CMAKE_CURRENT_BINARY_DIR}"
  PASS_REGULAR_EXPRESSION "no OpenCL platform has a device")
set_target_properties(OpenCL-pixel PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
