ferry_optional_library(CHECK check "the tests")
if(NOT CHECK_FOUND)
  return()
endif()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources} $<TARGET_OBJECTS:ferry_core>)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC ferry_core PkgConfig::CHECK)
target_compile_definitions(test_support PUBLIC FERRY_BUILD_FOLDER="${PROJECT_BINARY_DIR}")
get_property(backends GLOBAL PROPERTY FERRY_BACKEND_TARGETS)

# The core looks for its backends beside itself, and here it is linked into each test program.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
file(CREATE_LINK ../lib/ferry ${PROJECT_BINARY_DIR}/tests/ferry SYMBOLIC)

# Makes one program, test_NAME, of all the C files in the calling folder.
function(ferry_add_tests name)
  file(GLOB sources CONFIGURE_DEPENDS *.c)
  add_executable(test_${name} ${sources})
  target_link_libraries(test_${name} PRIVATE test_support ${ARGN})
  set_target_properties(test_${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_dependencies(test_${name} ferry_core ${backends})
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

# Stands in for a test whose prerequisite is missing, so that CTest reports a skip.
function(ferry_skip_test name lack)
  add_test(NAME ${name} COMMAND sh -c "echo 'skipped: ${name}: ${lack}'; exit 77")
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

file(GLOB_RECURSE lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list ${lists})
  cmake_path(GET list PARENT_PATH folder)
  if(NOT folder STREQUAL CMAKE_CURRENT_SOURCE_DIR)
    add_subdirectory(${folder})
  endif()
endforeach()
