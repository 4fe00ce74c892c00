file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c ../backends/builtin/*.c)

# The tests link these objects directly, to reach what libferry hides.
add_library(ferry_core OBJECT ${sources})
target_include_directories(ferry_core PUBLIC . ../backends)
target_link_libraries(ferry_core PUBLIC ferry_headers Threads::Threads ${CMAKE_DL_LIBS} m)

# Only the header is used. It is copied, so that a cross build sees no other header of the host.
find_file(XXHASH_HEADER xxhash.h REQUIRED CMAKE_FIND_ROOT_PATH_BOTH HINTS /usr/include)
configure_file(${XXHASH_HEADER} xxhash/xxhash.h COPYONLY)
target_include_directories(ferry_core SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/xxhash)

ferry_optional_library(INIH inih "manifests, placement files and package settings")
ferry_optional_library(JANSSON jansson "nnpackage, traces and the command line")
ferry_optional_library(LIBZIP libzip "zipped packages and labels stored in models")
foreach(library INIH JANSSON LIBZIP)
  target_compile_definitions(ferry_core PUBLIC FERRY_HAS_${library}=$<BOOL:${${library}_FOUND}>)
  if(${library}_FOUND)
    target_link_libraries(ferry_core PUBLIC PkgConfig::${library})
  endif()
endforeach()
