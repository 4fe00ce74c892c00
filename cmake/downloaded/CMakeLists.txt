# Builds what Ferry uses of each library, as an archive. libcsv is not among them: its licence, the
# LGPL, would bind every app that it was linked into.
include(Sources.cmake)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "-w;-Os;-ffunction-sections;-fdata-sections")
add_compile_definitions(NDEBUG)
set(made ${CMAKE_CURRENT_BINARY_DIR})

# Offers a target as ferry_optional_library() would.
macro(offer name target)
  add_library(PkgConfig::${name} INTERFACE IMPORTED GLOBAL)
  target_link_libraries(PkgConfig::${name} INTERFACE ${target})
  set(${name}_FOUND ON PARENT_SCOPE)
  set(${name}_LDFLAGS $<BUILD_INTERFACE:${target}> PARENT_SCOPE)
endmacro()

# FILES are patterns under `source`, less those that match EXCEPT.
macro(build name)
  cmake_parse_arguments(its "" EXCEPT "FILES;HEADERS;PRIVATE_HEADERS;DEFINE" ${ARGN})
  list(TRANSFORM its_FILES PREPEND ${source}/)
  file(GLOB files ${its_FILES})
  if(its_EXCEPT)
    list(FILTER files EXCLUDE REGEX "(${its_EXCEPT})\\.cc?$")
  endif()
  add_library(ferry_${name} STATIC ${files})
  target_include_directories(ferry_${name} SYSTEM PUBLIC ${its_HEADERS})
  target_include_directories(ferry_${name} BEFORE PRIVATE ${its_PRIVATE_HEADERS})
  target_compile_definitions(ferry_${name} PRIVATE ${its_DEFINE})
  offer(${name} ferry_${name})
endmacro()

find_package(ZLIB REQUIRED) # the NDK and Apple's SDKs have it
offer(ZLIB ${ZLIB_LIBRARIES})
target_include_directories(PkgConfig::ZLIB INTERFACE ${ZLIB_INCLUDE_DIRS})
set(ZLIB_LDFLAGS -lz PARENT_SCOPE)

ferry_download(xxhash)
set(XXHASH_HEADER ${source}/xxhash.h PARENT_SCOPE)

if(opencl IN_LIST FERRY_BUILD_BACKENDS)
  ferry_download(opencl-headers)
  set(OPENCL_HEADERS ${source} PARENT_SCOPE)
endif()

ferry_download(inih)
build(INIH FILES ini.c HEADERS ${source})

ferry_download(jansson)
set(json_inline inline)
foreach(feature long_long localeconv atomic_builtins sync_builtins)
  set(json_have_${feature} 1)
endforeach()
configure_file(${source}/src/jansson_config.h.in jansson/jansson_config.h)
configure_file(${source}/src/jansson.h jansson/jansson.h COPYONLY)
file(CONFIGURE OUTPUT jansson/jansson_private_config.h CONTENT "")
set(has ATOMIC_BUILTINS CLOSE FCNTL_H GETPID GETTIMEOFDAY OPEN READ SCHED_H SCHED_YIELD STDINT_H
    SYS_TIME_H UNISTD_H)
list(TRANSFORM has PREPEND HAVE_)
build(JANSSON FILES src/*.c HEADERS ${made}/jansson DEFINE ${has} USE_URANDOM)

ferry_download(libzip)
set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
foreach(option ENABLE_COMMONCRYPTO ENABLE_GNUTLS ENABLE_MBEDTLS ENABLE_OPENSSL ENABLE_BZIP2 ENABLE_LZMA
        ENABLE_ZSTD BUILD_TOOLS BUILD_REGRESS BUILD_OSSFUZZ BUILD_EXAMPLES BUILD_DOC BUILD_SHARED_LIBS
        LIBZIP_DO_INSTALL)
  set(${option} OFF)
endforeach()
set(CMAKE_MESSAGE_LOG_LEVEL ERROR) # it warns that it has no cipher
add_subdirectory(${source} libzip)
unset(CMAKE_MESSAGE_LOG_LEVEL)
offer(LIBZIP zip)

if(FERRY_USES_CPUINFO)
  ferry_download(cpuinfo)
  set(parts src/*.c src/linux/*.c src/arm/*.c src/arm/linux/*.c)
  if(ANDROID)
    list(APPEND parts src/arm/android/*.c)
  endif()
  math(EXPR other_bits "96 - 8 * ${CMAKE_SIZEOF_VOID_P}")
  build(CPUINFO FILES ${parts} EXCEPT "mockfile|tlb|aarch${other_bits}-isa" HEADERS ${source}/include
        PRIVATE_HEADERS ${source}/src DEFINE CPUINFO_LOG_LEVEL=0)
endif()

if(NOT FERRY_TEXT)
  return()
endif()

ferry_download(pcre2)
configure_file(${source}/src/pcre2.h.generic pcre2/pcre2.h COPYONLY)
configure_file(${source}/src/config.h.generic pcre2/private/config.h COPYONLY)
configure_file(${source}/src/pcre2_chartables.c.dist pcre2/chartables.c COPYONLY)
# Apple lets only entitled apps make code at run time.
build(PCRE2 FILES src/pcre2_*.c EXCEPT "dftables|fuzzsupport|jit_(match|misc|test)|printint|ucptables"
      HEADERS ${made}/pcre2 PRIVATE_HEADERS ${made}/pcre2/private ${source}/src
      DEFINE HAVE_CONFIG_H HAVE_MEMMOVE PCRE2_CODE_UNIT_WIDTH=8 SUPPORT_PCRE2_8 SUPPORT_UNICODE
             $<$<NOT:$<BOOL:${APPLE}>>:SUPPORT_JIT>)
target_sources(ferry_PCRE2 PRIVATE ${made}/pcre2/chartables.c)

ferry_download(utf8proc)
build(UTF8PROC FILES utf8proc.c HEADERS ${source})

# Its last release skips the character after half a surrogate pair, and may then read too far.
ferry_download(yajl)
file(COPY ${source}/src/api/ DESTINATION ${made}/yajl/yajl)
file(READ ${source}/src/yajl_encode.c text)
string(REPLACE "&& str[end + 1] == 'u')" "&& str[end + 1] == 'u' || (end--, 0))" text "${text}")
file(WRITE ${made}/yajl/mended.txt "${text}")
configure_file(${made}/yajl/mended.txt yajl/mended.c COPYONLY)
build(YAJL FILES src/*.c EXCEPT "encode|gen|tree|version" HEADERS ${made}/yajl
      PRIVATE_HEADERS ${source}/src)
target_sources(ferry_YAJL PRIVATE ${made}/yajl/mended.c)

ferry_download(protobuf-c)
build(PROTOBUF_C FILES protobuf-c/protobuf-c.c HEADERS ${source})

if(FERRY_COMPILES_CXX)
  ferry_download(sentencepiece)
  configure_file(${source}/config.h.in sentencepiece/config.h)
  set(parts bpe_model char_model error filesystem model_factory model_interface normalizer
      sentencepiece_processor unigram_model util word_model builtin_pb/*)
  list(TRANSFORM parts REPLACE ".+" "src/\\0.cc")
  build(SENTENCEPIECE FILES ${parts} third_party/protobuf-lite/*.cc third_party/absl/flags/flag.cc
        HEADERS ${source}/src DEFINE HAVE_PTHREAD=1 _USE_INTERNAL_STRING_VIEW
        PRIVATE_HEADERS ${made}/sentencepiece ${source} ${source}/src/builtin_pb ${source}/third_party
                        ${source}/third_party/protobuf-lite)
  set_source_files_properties(${files} PROPERTIES LANGUAGE C COMPILE_OPTIONS "${FERRY_AS_CXX}")
  set_property(TARGET ferry_SENTENCEPIECE PROPERTY C_STANDARD)
endif()
