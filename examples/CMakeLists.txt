# The example plugins stay out of the default plugin folder: reach them through FERRY_PLUGIN_PATH.
set(FERRY_INCLUDE_FOLDER ${PROJECT_SOURCE_DIR}/core/include)
set(EXAMPLE_PLUGIN_FOLDER ${PROJECT_BINARY_DIR}/examples/plugins.d)
add_subdirectory(vendor_backend)
add_subdirectory(pretend_npu)
set_property(GLOBAL APPEND PROPERTY FERRY_BACKEND_TARGETS ferry_backend_example ferry_backend_pretend)

function(ferry_add_example name)
  add_executable(example_${name} ${name}.c ${ARGN})
  target_link_libraries(example_${name} PRIVATE ferry m)
  set_target_properties(example_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
endfunction()

ferry_add_example(make_cnn)
if(TARGET ferry_cli_parts)
  foreach(name classify personalise)
    ferry_add_example(${name} picture.c)
    target_link_libraries(example_${name} PRIVATE ferry_cli_parts ferry)
  endforeach()
endif()
