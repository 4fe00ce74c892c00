add_executable(write_models write_models.c)
target_link_libraries(write_models PRIVATE ferry)
set_target_properties(write_models PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
