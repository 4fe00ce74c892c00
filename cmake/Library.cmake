# libferry: the core as a shared library, or the core and the chosen backends as a static one.

# Joins an archive into one object that shows only the public symbols, so that Ferry's own names
# cannot clash with an app's.
function(ferry_seal archive)
  set(object ${PROJECT_BINARY_DIR}/${archive}.o)
  add_custom_command(OUTPUT ${object} DEPENDS ${archive} VERBATIM
    COMMAND ${CMAKE_LINKER} -r --whole-archive $<TARGET_FILE:${archive}> -o ${object}
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${object})
  target_sources(ferry PRIVATE ${object})
endfunction()

get_property(linked GLOBAL PROPERTY FERRY_STATIC_BACKENDS)
foreach(name ${linked})
  file(READ ${PROJECT_SOURCE_DIR}/plugins.d/${name}.ini manifest)
  string(REGEX MATCH "\npriority = (-?[0-9]+)" line "${manifest}")
  string(APPEND static_rows "{ferry_backend_entry_${name}, ${CMAKE_MATCH_1}, ")
  string(REGEX MATCH "\naliases = ([^;\n]*)" line "${manifest}\naliases = ")
  string(APPEND static_rows "\"${CMAKE_MATCH_1}\"}, ")
  string(APPEND static_declarations "ferry_backend_entry_point ferry_backend_entry_${name};\n")
endforeach()
configure_file(core/plugin/static_backends.c.in static_backends.c)
target_sources(ferry_core PRIVATE ${PROJECT_BINARY_DIR}/static_backends.c)

if(FERRY_STATIC)
  add_library(ferry STATIC)
  add_library(ferry_core_archive STATIC $<TARGET_OBJECTS:ferry_core>)
  ferry_seal(ferry_core_archive)
  foreach(name ${linked})
    ferry_seal(ferry_backend_${name})
  endforeach()
  set(needed ${INIH_LDFLAGS} ${JANSSON_LDFLAGS} ${LIBZIP_LDFLAGS} ${OPENCL_LDFLAGS} -pthread -ldl -lm)
  list(JOIN needed " " FERRY_STATIC_LIBS)
  target_link_libraries(ferry PUBLIC ferry_headers PRIVATE ${needed})
  set_target_properties(ferry PROPERTIES LINKER_LANGUAGE C ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
else()
  add_library(ferry SHARED)
  target_link_libraries(ferry PUBLIC ferry_headers PRIVATE ferry_core)
  if(NOT SKBUILD) # a wheel cannot hold the links that a versioned library needs
    set_target_properties(ferry PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1)
  endif()
  get_property(plugins GLOBAL PROPERTY FERRY_BACKEND_TARGETS)
  if(plugins AND NOT PROJECT_IS_TOP_LEVEL)
    add_dependencies(ferry ${plugins}) # an app that builds only itself still gets them
  endif()
endif()
add_library(Ferry::ferry ALIAS ferry)
