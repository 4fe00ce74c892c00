if(NOT TARGET ferry_cli)
  return()
endif()

set(folder ${PROJECT_BINARY_DIR}/tests/faulty.d)
foreach(name faulty careless)
  add_library(${name}_backend MODULE ${name}_backend.c)
  target_link_libraries(${name}_backend PRIVATE ferry_headers m)
  # Its faults are for `ferry conform` to find, not for a sanitizer.
  target_compile_options(${name}_backend PRIVATE -fno-sanitize=all)
  set_target_properties(${name}_backend PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder})
  configure_file(${name}.ini ${folder}/${name}.ini COPYONLY)
  add_dependencies(test_cli ${name}_backend)
endforeach()

find_package(Python3 3.9 QUIET COMPONENTS Interpreter)
if(NOT Python3_FOUND)
  ferry_skip_test(operator_table "Python is not installed")
elseif(NOT CMAKE_CROSSCOMPILING)
  add_test(NAME operator_table COMMAND Python3::Interpreter
           ${CMAKE_CURRENT_SOURCE_DIR}/operator_table.py $<TARGET_FILE:ferry_cli> --check)
  # opencl compiles its fused operators even for --claims. The other tests have the same programs.
  if(NOT DEFINED ENV{FERRY_CACHE})
    set_tests_properties(operator_table PROPERTIES ENVIRONMENT FERRY_CACHE=${PROJECT_BINARY_DIR}/cache)
  endif()
endif()
