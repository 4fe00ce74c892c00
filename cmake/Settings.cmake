# Options, compiler flags and the layout of the build tree, which matches an installed one.
include(CMakeDependentOption)
set(FERRY_BUILD_BACKENDS "cpu;train;opencl" CACHE STRING "The backends to build; train needs cpu")
option(FERRY_STATIC "Build one static library that holds the backends too" OFF)
option(FERRY_TOOLS "Build the command, the examples and the benchmarks" ${PROJECT_IS_TOP_LEVEL})
cmake_dependent_option(FERRY_TESTS "Build the tests" ON "FERRY_TOOLS;NOT FERRY_STATIC" OFF)
option(FERRY_WERROR "Treat warnings as errors" OFF)
set(FERRY_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE)
# Without these, stat() and readdir() fail on large files, large disks and dates after 2038.
if(CMAKE_SIZEOF_VOID_P EQUAL 4)
  add_compile_definitions(_FILE_OFFSET_BITS=64 _TIME_BITS=64)
endif()
# An app that sets no build type still wants a fast Ferry.
add_compile_options($<$<CONFIG:>:-O2>)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wno-missing-field-initializers -fno-math-errno)
if(FERRY_WERROR)
  add_compile_options(-Werror)
endif()
if(FERRY_SANITIZE)
  add_compile_options(-fsanitize=${FERRY_SANITIZE} -fno-sanitize-recover=all -g1
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${FERRY_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

# Looks for a library through pkg-config, and says what is left out without it.
macro(ferry_optional_library name module feature)
  pkg_check_modules(${name} QUIET IMPORTED_TARGET GLOBAL ${module})
  if(NOT ${name}_FOUND)
    message(STATUS "Ferry: ${module} is missing, so this build leaves out ${feature}")
  endif()
endmacro()
