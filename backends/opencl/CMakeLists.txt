ferry_optional_library(OPENCL OpenCL "the opencl backend")
if(NOT OPENCL_FOUND)
  return()
endif()

file(GLOB kernels CONFIGURE_DEPENDS kernels/*)
add_custom_command(OUTPUT sources.c DEPENDS ${kernels} embed.cmake VERBATIM
  COMMAND ${CMAKE_COMMAND} "-DFILES=${kernels}" -DOUTPUT=sources.c
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS device/*.c operators/*.c steps/*.c)
ferry_add_backend(opencl backend.c ${sources} ${CMAKE_CURRENT_BINARY_DIR}/sources.c)
target_include_directories(ferry_backend_opencl PRIVATE ${PROJECT_SOURCE_DIR}/backends)
target_link_libraries(ferry_backend_opencl PRIVATE PkgConfig::OPENCL)
