# What differs between systems in the build.
include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE)
# Without these, stat() and readdir() fail on large files, large disks and dates after 2038.
if(CMAKE_SIZEOF_VOID_P EQUAL 4)
  add_compile_definitions(_FILE_OFFSET_BITS=64 _TIME_BITS=64)
endif()

set(FERRY_ORIGIN $ORIGIN)
set(FERRY_CXX_LIBRARIES -lstdc++)
if(APPLE)
  set(FERRY_ORIGIN @loader_path)
  set(FERRY_CXX_LIBRARIES -lc++)
  add_compile_options("SHELL:-include ${CMAKE_CURRENT_LIST_DIR}/apple.h")
elseif(ANDROID)
  set(FERRY_SYSTEM_LIBRARIES -llog)
  set(FERRY_CXX_LIBRARIES -lc++_static -lc++abi)
  # Some devices have pages of 16 KB. With common-page-size too, an older lld makes libraries that fail
  # on pages of 4 KB. The id tells whether weights packed on disk are this build's.
  add_link_options(LINKER:-z,max-page-size=16384,--build-id)
endif()

# Apple's systems describe their cores themselves, and x86 processors their caches.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(arm|aarch64)" AND NOT APPLE)
  set(FERRY_USES_CPUINFO ON)
endif()

# An APK or a wheel cannot hold the links that a versioned library needs.
function(ferry_version_library target)
  if(NOT (SKBUILD OR FERRY_FLAT))
    set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1)
  endif()
endfunction()

# Lets a library find those in its own folder, as Android's loader does unasked. CMake pads a run
# path that it will rewrite with empty entries, which mean the working folder, so it rewrites none.
function(ferry_look_beside target)
  set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
  if(NOT ANDROID)
    set_target_properties(${target} PROPERTIES INSTALL_RPATH ${FERRY_ORIGIN})
  endif()
endfunction()

# Hides every symbol of a shared library that does not match the pattern.
function(ferry_export_only target pattern)
  set(list ${CMAKE_CURRENT_BINARY_DIR}/${target}.exports)
  if(APPLE)
    file(CONFIGURE OUTPUT ${list} CONTENT "_${pattern}\n")
    target_link_options(${target} PRIVATE LINKER:-exported_symbols_list,${list})
  else()
    file(CONFIGURE OUTPUT ${list} CONTENT "{ global: ${pattern}; local: *; };\n")
    target_link_options(${target} PRIVATE LINKER:--version-script=${list})
  endif()
endfunction()
