ferry_optional_library(PICTURES "libpng;libjpeg;libwebpdemux;libwebp;libexif" "the command line")
ferry_optional_library(ZLIB zlib "the command line")
if(NOT (JANSSON_FOUND AND PICTURES_FOUND AND ZLIB_FOUND))
  return()
endif()

# All but main(), so that tests and fuzzers can link the readers.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/cli/main\\.c$")
ferry_optional_library(HEIF libheif>=1.12 "HEIC pictures")
if(HEIF_FOUND)
  list(FILTER sources EXCLUDE REGEX "/without_heif\\.c$")
else()
  list(FILTER sources EXCLUDE REGEX "/heif\\.c$")
endif()
ferry_optional_library(SOUNDS "sndfile;soxr" "WAV and FLAC files")
if(SOUNDS_FOUND)
  list(FILTER sources EXCLUDE REGEX "/without_sndfile\\.c$")
else()
  list(FILTER sources EXCLUDE REGEX "/(sndfile|soxr)\\.c$")
endif()
add_library(ferry_cli_parts STATIC ${sources})
# The libraries for pictures and sounds are loaded when one is read, so only their headers are used.
target_include_directories(ferry_cli_parts SYSTEM PRIVATE
  ${PICTURES_INCLUDE_DIRS} ${HEIF_INCLUDE_DIRS} ${SOUNDS_INCLUDE_DIRS})
target_include_directories(ferry_cli_parts PUBLIC .)
target_compile_definitions(ferry_cli_parts INTERFACE FERRY_HAS_SOUNDS=$<BOOL:${SOUNDS_FOUND}>)
target_link_libraries(ferry_cli_parts PUBLIC
  ferry_headers PkgConfig::JANSSON PkgConfig::ZLIB ${CMAKE_DL_LIBS} m)

add_executable(ferry_cli main.c)
target_link_libraries(ferry_cli PRIVATE ferry_cli_parts ferry)
get_property(backends GLOBAL PROPERTY FERRY_BACKEND_TARGETS)
add_dependencies(ferry_cli ${backends})
file(RELATIVE_PATH library_folder ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
# One run path serves the build tree and an installed one, so that CMake adds no empty entry.
set_target_properties(ferry_cli PROPERTIES OUTPUT_NAME ferry BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH "$ORIGIN/${library_folder};$ORIGIN/../lib")
install(TARGETS ferry_cli)
install(FILES ferry.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
