# Other people's libraries come from the system, or are downloaded and built into Ferry's own.
find_package(Threads REQUIRED)

# Only SentencePiece needs C++. The C compiler's driver builds it, so that no app's project and no
# toolchain file has to name a second language. That driver links no library for UBSan's checks of C++.
set(FERRY_AS_CXX -x c++ -std=c++17 -fno-sanitize=undefined)
function(ferry_check_cxx)
  include(CheckCSourceCompiles)
  set(CMAKE_REQUIRED_DEFINITIONS ${FERRY_AS_CXX})
  set(CMAKE_REQUIRED_LIBRARIES ${FERRY_CXX_LIBRARIES} m)
  unset(CMAKE_C_STANDARD)
  check_c_source_compiles("#include <stdexcept>\nint main() { throw std::logic_error(\"\"); }"
                          FERRY_COMPILES_CXX)
endfunction()
if(FERRY_TEXT)
  ferry_check_cxx()
endif()

if(FERRY_DOWNLOAD_LIBRARIES)
  add_subdirectory(cmake/downloaded EXCLUDE_FROM_ALL)
else()
  find_package(PkgConfig REQUIRED)
endif()

# Gives NAME_FOUND, NAME_LDFLAGS and the target PkgConfig::NAME, or says what is left out.
macro(ferry_optional_library name module feature)
  if(NOT FERRY_DOWNLOAD_LIBRARIES)
    pkg_check_modules(${name} QUIET IMPORTED_TARGET GLOBAL ${module})
  endif()
  if(NOT ${name}_FOUND)
    message(STATUS "Ferry: ${module} is missing, so this build leaves out ${feature}")
  endif()
endmacro()

# The same for a library that pkg-config cannot find, unless it was downloaded. The header is copied,
# so that a cross build sees no other header of the host.
function(ferry_plain_library name header files feature)
  if(NOT FERRY_DOWNLOAD_LIBRARIES)
    find_library(${name}_LIBRARY NAMES ${files})
    find_file(${name}_HEADER ${header} CMAKE_FIND_ROOT_PATH_BOTH HINTS /usr/include)
  endif()
  if(${name}_LIBRARY AND ${name}_HEADER)
    configure_file(${${name}_HEADER} ${name}/${header} COPYONLY)
    add_library(PkgConfig::${name} INTERFACE IMPORTED GLOBAL)
    target_include_directories(PkgConfig::${name} INTERFACE ${CMAKE_CURRENT_BINARY_DIR}/${name})
    target_link_libraries(PkgConfig::${name} INTERFACE ${${name}_LIBRARY})
    set(${name}_LDFLAGS ${${name}_LIBRARY} CACHE INTERNAL "")
    set(${name}_FOUND ON PARENT_SCOPE)
  elseif(NOT TARGET PkgConfig::${name})
    message(STATUS "Ferry: ${header} or its library is missing, so this build leaves out ${feature}")
  endif()
endfunction()
