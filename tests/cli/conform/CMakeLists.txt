if(NOT TARGET ferry_cli)
  return()
endif()

add_library(faulty_backend MODULE faulty_backend.c)
target_link_libraries(faulty_backend PRIVATE ferry_headers)
# Its faults are for `ferry conform` to find, not for a sanitizer.
target_compile_options(faulty_backend PRIVATE -fno-sanitize=all)
set(folder ${PROJECT_BINARY_DIR}/tests/faulty.d)
set_target_properties(faulty_backend PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder})
configure_file(faulty.ini ${folder}/faulty.ini COPYONLY)
add_dependencies(test_cli faulty_backend)

find_package(Python3 3.9 QUIET COMPONENTS Interpreter)
if(NOT Python3_FOUND)
  ferry_skip_test(operator_table "Python is not installed")
elseif(NOT CMAKE_CROSSCOMPILING)
  add_test(NAME operator_table COMMAND Python3::Interpreter
           ${CMAKE_CURRENT_SOURCE_DIR}/operator_table.py $<TARGET_FILE:ferry_cli> --check)
endif()
