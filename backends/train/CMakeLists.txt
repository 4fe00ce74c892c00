file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
ferry_add_backend(train)
ferry_add_cpu_sources(ferry_backend_train ${sources} ../cpu/layers/view.c)
target_link_libraries(ferry_backend_train PRIVATE ferry_backend_cpu)
