file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c ../backends/builtin/*.c ../platform/*.c)

# The tests link these objects directly, to reach what libferry hides.
add_library(ferry_core OBJECT ${sources})
target_include_directories(ferry_core PUBLIC . ../backends)
target_link_libraries(ferry_core PUBLIC ferry_headers Threads::Threads ${CMAKE_DL_LIBS} m
                      ${FERRY_SYSTEM_LIBRARIES})
list(TRANSFORM FERRY_BUILD_BACKENDS REPLACE ".+" "\"\\0\"," OUTPUT_VARIABLE built)
list(JOIN built "" built)
set_property(SOURCE plugin/beside.c APPEND PROPERTY COMPILE_DEFINITIONS
             FERRY_LIBRARY_SUFFIX="${CMAKE_SHARED_LIBRARY_SUFFIX}" FERRY_BUILT_BACKENDS=${built})

# On 64-bit Arm an app's size counts for more than the last few percent of opening and planning a model.
# Files with loops over weights are left as they are.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(FILTER sources INCLUDE REGEX
       "/core/(adapter|builder|compile|decoder|format|graph|plugin|trainable|tune)/")
  list(FILTER sources EXCLUDE REGEX "/(elements|fingerprint|read_sparse|stored_hash|values)\\.c$")
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release,>:-Os>)
endif()

# Only the header is used. It is copied, so that a cross build sees no other header of the host.
find_file(XXHASH_HEADER xxhash.h REQUIRED CMAKE_FIND_ROOT_PATH_BOTH HINTS /usr/include)
configure_file(${XXHASH_HEADER} xxhash/xxhash.h COPYONLY)
target_include_directories(ferry_core SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/xxhash)

ferry_optional_library(INIH inih "manifests, placement files and package settings")
ferry_optional_library(JANSSON jansson "nnpackage, traces and the command line")
ferry_optional_library(LIBZIP libzip "zipped packages and labels stored in models")
ferry_plain_library(CSV csv.h csv "CSV files")
if(FERRY_USES_CPUINFO)
  # Debian's package of headers cannot be installed for two processors, so a cross build has only the .so.0.
  ferry_plain_library(CPUINFO cpuinfo.h "cpuinfo;libcpuinfo.so.0" "telling fast cores from little ones")
endif()
foreach(library INIH JANSSON LIBZIP CSV CPUINFO)
  target_compile_definitions(ferry_core PUBLIC FERRY_HAS_${library}=$<BOOL:${${library}_FOUND}>)
  if(${library}_FOUND)
    target_link_libraries(ferry_core PUBLIC PkgConfig::${library})
  endif()
endforeach()
