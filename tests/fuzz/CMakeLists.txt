# Each fuzz_NAME.c is a libFuzzer target. `run` configures the build that they need.
if(NOT FERRY_SANITIZE MATCHES "fuzzer")
  return()
endif()

get_property(backends GLOBAL PROPERTY FERRY_BACKEND_TARGETS)

# Optimised and fully instrumented, the unrolled kernels take many minutes to compile.
foreach(backend cpu train)
  if(NOT TARGET ferry_backend_${backend})
    continue()
  endif()
  get_target_property(folder ferry_backend_${backend} SOURCE_DIR)
  get_directory_property(levels DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  list(REMOVE_ITEM levels ferry_backend_${backend})
  foreach(level ${levels})
    target_compile_options(${level} PRIVATE -O0 -fno-sanitize=undefined,fuzzer-no-link
                           -fno-sanitize-address-use-after-scope "SHELL:-mllvm -asan-stack=0")
  endforeach()
endforeach()

add_library(fuzz_support STATIC fixtures.c seeds.c $<TARGET_OBJECTS:ferry_core>)
target_link_libraries(fuzz_support PUBLIC ferry_core)
target_compile_definitions(fuzz_support PUBLIC FERRY_BUILD_FOLDER="${PROJECT_BINARY_DIR}")

add_executable(write_seeds write_seeds.c)
target_link_libraries(write_seeds PRIVATE fuzz_support)
add_custom_target(fuzzers DEPENDS write_seeds ${backends})

file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)
foreach(source ${targets})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE fuzz_support)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  set_target_properties(${name} PROPERTIES ENABLE_EXPORTS ON)
  add_dependencies(fuzzers ${name})
endforeach()
target_link_libraries(fuzz_array PRIVATE ferry_cli_parts fuzz_support)
target_link_libraries(fuzz_labels PRIVATE ferry_cli_parts fuzz_support)
target_sources(fuzz_labels PRIVATE ../../compat/tflite/text.c
               ../../backends/delegate/interface/tensor.c)
target_include_directories(fuzz_labels PRIVATE ../../backends/delegate)
target_link_libraries(fuzz_picture PRIVATE ferry_cli_parts fuzz_support)
target_link_libraries(fuzz_sound PRIVATE ferry_cli_parts fuzz_support)
target_link_libraries(fuzz_bundle PRIVATE text_toy fuzz_support)
target_link_libraries(fuzz_corpus PRIVATE text_toy fuzz_support)
add_dependencies(fuzzers write_toys)
