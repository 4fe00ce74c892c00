# The library is opened at run time, so only its headers are needed.
find_path(OPENCL_HEADERS CL/cl.h DOC "The folder that holds CL/cl.h")
if(NOT OPENCL_HEADERS)
  message(STATUS "Ferry: CL/cl.h is missing, so this build leaves out the opencl backend")
  return()
endif()

file(GLOB kernels CONFIGURE_DEPENDS kernels/*)
add_custom_command(OUTPUT sources.c DEPENDS ${kernels} embed.cmake VERBATIM
  COMMAND ${CMAKE_COMMAND} "-DFILES=${kernels}" -DOUTPUT=sources.c
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS device/*.c operators/*.c steps/*.c trials/*.c)
ferry_add_backend(opencl backend.c ${sources} ${CMAKE_CURRENT_BINARY_DIR}/sources.c)
target_include_directories(ferry_backend_opencl PRIVATE ${PROJECT_SOURCE_DIR}/backends)
target_include_directories(ferry_backend_opencl SYSTEM PRIVATE ${OPENCL_HEADERS})
target_link_libraries(ferry_backend_opencl PRIVATE ${CMAKE_DL_LIBS} -pthread)

# Tests and benchmarks call OpenCL themselves.
if(FERRY_TOOLS)
  ferry_optional_library(OPENCL OpenCL "the opencl backend's tests")
endif()
