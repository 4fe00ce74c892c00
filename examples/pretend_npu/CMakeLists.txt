# Builds against Ferry's installed headers alone:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=/where/ferry/is && cmake --build build
#   FERRY_PLUGIN_PATH=build/plugins.d ferry conform pretend
cmake_minimum_required(VERSION 3.21)
project(FerryPretendNpu LANGUAGES C)

if(NOT FERRY_INCLUDE_FOLDER)
  find_path(FERRY_INCLUDE_FOLDER ferry/backend.h REQUIRED)
endif()
if(NOT EXAMPLE_PLUGIN_FOLDER)
  set(EXAMPLE_PLUGIN_FOLDER ${PROJECT_BINARY_DIR}/plugins.d)
endif()

find_package(Threads REQUIRED)

add_library(ferry_backend_pretend MODULE backend.c chip.c compiler.c driver.c)
target_include_directories(ferry_backend_pretend PRIVATE ${FERRY_INCLUDE_FOLDER})
target_link_libraries(ferry_backend_pretend PRIVATE m Threads::Threads)
set_target_properties(ferry_backend_pretend PROPERTIES
  C_STANDARD 11 C_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${EXAMPLE_PLUGIN_FOLDER})
configure_file(pretend.ini ${EXAMPLE_PLUGIN_FOLDER}/pretend.ini COPYONLY)
