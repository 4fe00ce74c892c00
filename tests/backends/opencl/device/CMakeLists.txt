if(NOT TARGET ferry_backend_opencl OR NOT TARGET PkgConfig::OPENCL)
  return()
endif()

ferry_add_opencl_tests(opencl_device)
target_sources(test_opencl_device PRIVATE ../harness.c ../quantized.c)
# The plugin's OpenCL calls must reach driver.c, which finds the real ones in the loader.
target_link_options(test_opencl_device PRIVATE
  "LINKER:--export-dynamic-symbol=cl*" LINKER:--no-as-needed)
