# The releases that FERRY_DOWNLOAD_LIBRARIES builds: an archive's address, and its SHA-256.
set(xxhash https://github.com/Cyan4973/xxHash/archive/refs/tags/v0.8.3.tar.gz
    aae608dfe8213dfd05d909a57718ef82f30722c392344583d3f39050c7f29a80)
set(inih https://github.com/benhoyt/inih/archive/refs/tags/r59.tar.gz
    062279922805f5e9a369551a08d5ddb506140fe50774183ffdbb7c22bb97e3f4)
set(jansson https://github.com/akheron/jansson/archive/v2.14.tar.gz
    c739578bf6b764aa0752db9a2fdadcfe921c78f1228c7ec0bb47fa804c55d17b)
set(libzip https://github.com/nih-at/libzip/releases/download/v1.11.3/libzip-1.11.3.tar.xz
    9509d878ba788271c8b5abca9cfde1720f075335686237b7e9a9e7210fe67c1b)
set(cpuinfo https://github.com/pytorch/cpuinfo/archive/39ea79a3c132f4e678695c579ea9353d2bd29968.tar.gz
    6774168f35ddf535299fc6db6531f7035f1d709266d9f1acae0b242eeb98ef5c)
set(opencl-headers https://github.com/KhronosGroup/OpenCL-Headers/archive/refs/tags/v2024.10.24.tar.gz
    159f2a550592bae49859fee83d372acd152328fdf95c0dcd8b9409f8fad5db93)
set(pcre2 https://github.com/PCRE2Project/pcre2/releases/download/pcre2-10.46/pcre2-10.46.tar.gz
    8d28d7f2c3b970c3a4bf3776bcbb5adfc923183ce74bc8df1ebaad8c1985bd07)
set(utf8proc https://github.com/JuliaStrings/utf8proc/archive/refs/tags/v2.9.0.tar.gz
    18c1626e9fc5a2e192311e36b3010bfc698078f692888940f1fa150547abb0c1)
set(yajl https://github.com/lloyd/yajl/archive/refs/tags/2.1.0.tar.gz
    3fb73364a5a30efe615046d07e6db9d09fd2b41c763c5f7d3bfb121cd5c5ac5a)
set(protobuf-c https://github.com/protobuf-c/protobuf-c/releases/download/v1.5.1/protobuf-c-1.5.1.tar.gz
    20d1dc257da96f8ddff8be4dd9779215bbd0a6069ed53bbe9de38fa7629be06b)
set(sentencepiece https://github.com/google/sentencepiece/archive/refs/tags/v0.2.0.tar.gz
    9970f0a0afee1648890293321665e5b2efa04eaec9f1671fcf8048f456f5bb86)

set(FERRY_SOURCES ${PROJECT_BINARY_DIR}/sources CACHE PATH
    "Where libraries are unpacked. A folder that is there already is used as it is")

# Sets `source` to the library's folder, and collects the licences that an app must carry.
function(ferry_download name)
  get_filename_component(folder ${FERRY_SOURCES}/${name} ABSOLUTE)
  if(NOT EXISTS ${folder})
    list(GET ${name} 0 address)
    list(GET ${name} 1 wanted)
    set(work ${folder}.partial)
    file(REMOVE_RECURSE ${work})
    message(STATUS "Ferry: downloading ${address}")
    file(DOWNLOAD ${address} ${work}/archive TLS_VERIFY ON STATUS result)
    file(SHA256 ${work}/archive found)
    if(NOT found STREQUAL wanted)
      list(GET result 1 cause)
      message(FATAL_ERROR "Ferry: ${address} did not give the archive with SHA-256 ${wanted} "
                          "(${cause}). Try again, or unpack it yourself as ${folder}")
    endif()
    file(ARCHIVE_EXTRACT INPUT ${work}/archive DESTINATION ${work}/unpacked)
    file(GLOB top ${work}/unpacked/*)
    file(RENAME ${top} ${folder})
    file(REMOVE_RECURSE ${work})
  endif()
  file(GLOB licences ${folder}/LICEN[CS]E* ${folder}/COPYING ${folder}/third_party/*/LICENSE)
  foreach(licence ${licences})
    file(RELATIVE_PATH part ${folder} ${licence})
    string(REPLACE / - part ${part})
    configure_file(${licence} ${PROJECT_BINARY_DIR}/licences/${name}-${part} COPYONLY)
  endforeach()
  set(source ${folder} PARENT_SCOPE)
endfunction()
