foreach(name cache overlap peak permute scaling train_models)
  add_executable(bench_${name} ${name}.c)
  target_link_libraries(bench_${name} PRIVATE Threads::Threads)
  set_target_properties(bench_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
endforeach()
target_compile_options(bench_peak PRIVATE -ffp-contract=fast)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
  # Only its assembly uses the dot product, and only where the processor has it.
  target_compile_options(bench_peak PRIVATE -march=armv8.2-a+dotprod)
endif()
target_link_libraries(bench_train_models PRIVATE ferry m)
target_link_libraries(bench_cache PRIVATE ferry)
target_sources(bench_overlap PRIVATE ../tests/devices/pretend.c)
target_link_libraries(bench_overlap PRIVATE ferry m)
target_link_libraries(bench_scaling PRIVATE ferry)
target_link_libraries(bench_permute PRIVATE ferry)

add_executable(bench_run_ferry EXCLUDE_FROM_ALL arm/run_ferry.c)
target_link_libraries(bench_run_ferry PRIVATE ferry)
set_target_properties(bench_run_ferry PROPERTIES
  OUTPUT_NAME run_ferry RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)

ferry_optional_library(CLBLAST clblast "the benchmark against CLBlast")
if(CLBLAST_FOUND AND TARGET PkgConfig::OPENCL)
  add_executable(bench_opencl_clblast opencl_clblast.c)
  target_link_libraries(bench_opencl_clblast PRIVATE ferry PkgConfig::CLBLAST PkgConfig::OPENCL m)
  set_target_properties(bench_opencl_clblast PROPERTIES
    OUTPUT_NAME opencl_clblast RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
endif()
