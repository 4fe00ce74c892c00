# What was written and stored with version 1, built from that version's headers alone.
set(folder ${PROJECT_BINARY_DIR}/tests/v1)
add_library(old_plugin MODULE v1/plugin.c)
add_executable(old_app v1/app.c)
target_link_libraries(old_app PRIVATE ferry)
add_dependencies(old_app old_plugin ${backends})
foreach(target old_plugin old_app)
  target_include_directories(${target} BEFORE PRIVATE v1/include)
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${folder} RUNTIME_OUTPUT_DIRECTORY ${folder})
endforeach()
configure_file(v1/old.ini ${folder}/old.ini COPYONLY)

# The checkpoint is that of one step; the figures are those of a second, worked out on paper.
add_test(NAME compatibility COMMAND old_app ${folder} ${CMAKE_CURRENT_SOURCE_DIR}/v1/run.checkpoint)
set_tests_properties(compatibility PROPERTIES PASS_REGULAR_EXPRESSION
  "^on old, epoch 7, step 1, loss 0.7650, output 0.875 0.000 0.000 0.760\n$")

# Today's API, on what version 1 stored.
ferry_add_tests(stored)
target_compile_definitions(test_stored PRIVATE STORED_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/v1")
add_dependencies(test_stored old_plugin)
