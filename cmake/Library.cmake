# libferry: the core as a shared library, or the core and the chosen backends as a static one.

# Joins an archive into one object that shows only the public symbols, so that Ferry's own names
# cannot clash with an app's.
function(ferry_seal library archive)
  set(object ${PROJECT_BINARY_DIR}/${archive}.o)
  add_custom_command(OUTPUT ${object} DEPENDS ${archive} VERBATIM
    COMMAND ${CMAKE_LINKER} -r --force-group-allocation --whole-archive $<TARGET_FILE:${archive}> -o ${object}
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden --wildcard --keep-global-symbol=ferry_* ${object})
  target_sources(${library} PRIVATE ${object})
endfunction()

get_property(linked GLOBAL PROPERTY FERRY_STATIC_BACKENDS)
foreach(name ${linked})
  string(APPEND static_rows "ferry_backend_entry_${name}, ")
  string(APPEND static_declarations "ferry_backend_entry_point ferry_backend_entry_${name};\n")
endforeach()
configure_file(core/plugin/static_backends.c.in static_backends.c)
target_sources(ferry_core PRIVATE ${PROJECT_BINARY_DIR}/static_backends.c)

if(FERRY_STATIC)
  add_library(ferry STATIC)
  add_library(ferry_core_archive STATIC $<TARGET_OBJECTS:ferry_core>)
  ferry_seal(ferry ferry_core_archive)
  foreach(name ${linked})
    ferry_seal(ferry ferry_backend_${name})
  endforeach()
  set(needed ${INIH_LDFLAGS} ${JANSSON_LDFLAGS} ${LIBZIP_LDFLAGS} ${CSV_LDFLAGS}
    ${CPUINFO_LDFLAGS} ${FERRY_SYSTEM_LIBRARIES} -pthread -ldl -lm)
  string(GENEX_STRIP "${needed}" flags)
  list(JOIN flags " " FERRY_STATIC_LIBS)
  target_link_libraries(ferry PUBLIC ferry_headers PRIVATE ${needed})
  set_target_properties(ferry PROPERTIES LINKER_LANGUAGE C ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
else()
  add_library(ferry SHARED)
  target_link_libraries(ferry PUBLIC ferry_headers PRIVATE ferry_core)
  ferry_version_library(ferry)
  if(FERRY_DOWNLOAD_LIBRARIES)
    ferry_export_only(ferry ferry_*)
  endif()
  get_property(plugins GLOBAL PROPERTY FERRY_BACKEND_TARGETS)
  if(plugins AND NOT PROJECT_IS_TOP_LEVEL)
    add_dependencies(ferry ${plugins}) # an app that builds only itself still gets them
  endif()
endif()
add_library(Ferry::ferry ALIAS ferry)
