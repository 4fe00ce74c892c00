foreach(name cache peak permute scaling train_models)
  add_executable(bench_${name} ${name}.c)
  target_link_libraries(bench_${name} PRIVATE Threads::Threads)
  set_target_properties(bench_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
endforeach()
target_compile_options(bench_peak PRIVATE -ffp-contract=fast)
target_link_libraries(bench_train_models PRIVATE ferry m)
target_link_libraries(bench_cache PRIVATE ferry)
target_link_libraries(bench_scaling PRIVATE ferry)
target_link_libraries(bench_permute PRIVATE ferry)

ferry_optional_library(CLBLAST clblast "the benchmark against CLBlast")
if(CLBLAST_FOUND AND TARGET ferry_backend_opencl)
  add_executable(bench_opencl_clblast opencl_clblast.c)
  target_link_libraries(bench_opencl_clblast PRIVATE ferry PkgConfig::CLBLAST PkgConfig::OPENCL m)
  set_target_properties(bench_opencl_clblast PROPERTIES
    OUTPUT_NAME opencl_clblast RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
endif()
