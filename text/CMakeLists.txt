# libferry_text: tokenizers, chat templates and generation, on the core's public headers alone.
ferry_optional_library(PCRE2 "libpcre2-8>=10.40" "the text library")
ferry_optional_library(UTF8PROC libutf8proc "the text library")
ferry_optional_library(YAJL yajl "the text library")
ferry_optional_library(PROTOBUF_C libprotobuf-c "the text library")
ferry_optional_library(ZLIB zlib "the text library")
if(NOT (PCRE2_FOUND AND UTF8PROC_FOUND AND YAJL_FOUND AND JANSSON_FOUND AND PROTOBUF_C_FOUND
        AND ZLIB_FOUND))
  return()
endif()

# The tests link these objects directly, to reach what the library hides.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(ferry_text_parts OBJECT ${sources})
target_include_directories(ferry_text_parts PUBLIC . include)
target_link_libraries(ferry_text_parts PUBLIC ferry_headers PkgConfig::PCRE2 PkgConfig::UTF8PROC
                      PkgConfig::YAJL PkgConfig::JANSSON PkgConfig::PROTOBUF_C PkgConfig::ZLIB m)
include(tokenizer/sentencepiece.cmake)

if(FERRY_STATIC)
  add_library(ferry_text STATIC)
  add_library(ferry_text_archive STATIC $<TARGET_OBJECTS:ferry_text_parts>)
  ferry_seal(ferry_text ferry_text_archive)
  set(needed ${PCRE2_LDFLAGS} ${UTF8PROC_LDFLAGS} ${YAJL_LDFLAGS} ${JANSSON_LDFLAGS}
             ${PROTOBUF_C_LDFLAGS} ${ZLIB_LDFLAGS} ${FERRY_SENTENCEPIECE_LIBS} -lm)
  string(GENEX_STRIP "${needed}" flags)
  list(JOIN flags " " FERRY_TEXT_STATIC_LIBS)
  target_link_libraries(ferry_text PRIVATE ${needed})
  set_target_properties(ferry_text PROPERTIES LINKER_LANGUAGE C
                        ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
else()
  add_library(ferry_text SHARED)
  target_link_libraries(ferry_text PRIVATE ferry_text_parts)
  # The C++ library marks its templates for export, whatever the visibility.
  ferry_export_only(ferry_text ferry_*)
  ferry_look_beside(ferry_text)
  ferry_version_library(ferry_text)
endif()
target_link_libraries(ferry_text PUBLIC ferry)
target_include_directories(ferry_text PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
set_target_properties(ferry_text PROPERTIES EXPORT_NAME text)
add_library(Ferry::text ALIAS ferry_text)

install(TARGETS ferry_text EXPORT Ferry LIBRARY COMPONENT runtime NAMELINK_COMPONENT Unspecified)
install(DIRECTORY include/ferry TYPE INCLUDE)
configure_file(ferry-text.pc.in ferry-text.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ferry-text.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
