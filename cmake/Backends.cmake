# The public headers alone: all that a backend may include of the core.
add_library(ferry_headers INTERFACE)
add_library(Ferry::headers ALIAS ferry_headers)
set_target_properties(ferry_headers PROPERTIES EXPORT_NAME headers)
target_include_directories(ferry_headers INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/core/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

include(${CMAKE_CURRENT_LIST_DIR}/CpuTargets.cmake)

if(NOT FERRY_FLAT)
  set(FERRY_PLUGIN_SUBFOLDER /ferry/plugins.d)
endif()
set(FERRY_PLUGIN_FOLDER ${PROJECT_BINARY_DIR}/lib${FERRY_PLUGIN_SUBFOLDER})

# Builds libferry_backend_NAME.so from the given sources, beside its manifest; or in a static
# build, a part of libferry.a.
function(ferry_add_backend name)
  set(target ferry_backend_${name})
  set_property(GLOBAL APPEND PROPERTY FERRY_BACKEND_TARGETS ${target})
  if(FERRY_STATIC)
    add_library(${target} STATIC ${ARGN})
    target_link_libraries(${target} PRIVATE ferry_headers)
    target_compile_definitions(${target} PRIVATE FERRY_STATIC_BACKEND)
    set_property(GLOBAL APPEND PROPERTY FERRY_STATIC_BACKENDS ${name})
    return()
  endif()
  add_library(${target} SHARED ${ARGN})
  target_link_libraries(${target} PRIVATE ferry_headers m)
  if(NOT FERRY_SANITIZE AND NOT APPLE)
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${FERRY_PLUGIN_FOLDER})
  ferry_look_beside(${target})
  set(installed ${CMAKE_INSTALL_LIBDIR}${FERRY_PLUGIN_SUBFOLDER})
  install(TARGETS ${target} LIBRARY DESTINATION ${installed} COMPONENT runtime)
  if(NOT FERRY_FLAT)
    set(manifest ${PROJECT_SOURCE_DIR}/plugins.d/${name}.ini)
    configure_file(${manifest} ${FERRY_PLUGIN_FOLDER}/${name}.ini COPYONLY)
    install(FILES ${manifest} DESTINATION ${installed} COMPONENT runtime)
  endif()
endfunction()
