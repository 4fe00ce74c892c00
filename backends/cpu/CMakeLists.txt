file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
include(CheckCSourceCompiles)
check_c_source_compiles("#include <oneapi/dnnl/dnnl.h>
  int main(void) { return sizeof(dnnl_convolution_desc_t); }" FERRY_HAS_ONEDNN)
if(FERRY_HAS_ONEDNN)
  list(FILTER sources EXCLUDE REGEX "/without_onednn.c$")
else()
  message(STATUS "Ferry: oneDNN 2 is missing, so this build leaves out that provider")
  list(FILTER sources EXCLUDE REGEX "/providers/onednn[^/]*$")
endif()
# Every target must round alike, whether or not it has a fused multiply-add.
file(GLOB quant_sources quant/*.c)
set_source_files_properties(${quant_sources} PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
ferry_add_backend(cpu)
ferry_add_cpu_sources(ferry_backend_cpu ${sources})
ferry_define_cpu_interface_version(interface.c)
target_include_directories(ferry_backend_cpu INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/backends>)
target_link_libraries(ferry_backend_cpu PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
