# Options, compiler flags and the layout of the build tree, which matches an installed one.
include(CMakeDependentOption)
set(FERRY_BUILD_BACKENDS "cpu;train;opencl;delegate" CACHE STRING
    "The backends to build; train needs cpu")
option(FERRY_STATIC "Build one static library that holds the backends too" OFF)
if(ANDROID OR APPLE)
  set(in_an_app ON)
endif()
option(FERRY_FLAT "Make only libraries that lie side by side, with no versions or manifests" ${in_an_app})
option(FERRY_DOWNLOAD_LIBRARIES "Download the libraries that Ferry uses, and build them in" ${in_an_app})
option(FERRY_TEXT "Build the text library, which runs language models" ON)
if(PROJECT_IS_TOP_LEVEL AND CMAKE_SYSTEM_NAME STREQUAL Linux)
  set(with_tools ON)
endif()
option(FERRY_TOOLS "Build the command, the examples and the benchmarks" ${with_tools})
cmake_dependent_option(FERRY_TESTS "Build the tests" ON "FERRY_TOOLS;NOT FERRY_STATIC;NOT FERRY_FLAT" OFF)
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

include(${PROJECT_SOURCE_DIR}/platform/Platform.cmake)
# An app that sets no build type still wants a fast Ferry.
add_compile_options($<$<CONFIG:>:-O2>)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wno-missing-field-initializers -fno-math-errno)
# A tenth of the size. Code for 64-bit Arm keeps its frame pointers, and -g still writes the tables.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64" AND NOT FERRY_SANITIZE AND NOT APPLE)
  add_compile_options("$<$<CONFIG:Release,>:-fno-asynchronous-unwind-tables;-fno-unwind-tables>")
endif()
if(FERRY_WERROR)
  add_compile_options(-Werror)
endif()
if(FERRY_SANITIZE)
  add_compile_options(-fsanitize=${FERRY_SANITIZE} -fno-sanitize-recover=all -g1
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${FERRY_SANITIZE})
endif()

include(cmake/Dependencies.cmake)
