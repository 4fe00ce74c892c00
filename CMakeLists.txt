cmake_minimum_required(VERSION 3.21)
project(Ferry VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "On-device runtime that runs and trains tflite and circle models")

include(GNUInstallDirs)
include(cmake/Settings.cmake)
include(cmake/Backends.cmake)

add_subdirectory(core)
foreach(folder backends/cpu backends/train backends/opencl cli examples bench)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
if(FERRY_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
