# libtensorflowlite_c.so, in a folder of its own so that it shadows nothing unasked.
set(delegate_folder ${PROJECT_SOURCE_DIR}/backends/delegate)
file(GLOB sources CONFIGURE_DEPENDS *.c ${delegate_folder}/interface/*.c)
add_library(tensorflowlite_c SHARED ${sources})
target_include_directories(tensorflowlite_c PUBLIC ${delegate_folder})
target_link_libraries(tensorflowlite_c PRIVATE ferry ${CMAKE_DL_LIBS})
set_target_properties(tensorflowlite_c PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ferry/tflite BUILD_WITH_INSTALL_RPATH ON)
if(NOT ANDROID)
  set_target_properties(tensorflowlite_c PROPERTIES
    INSTALL_RPATH "${FERRY_ORIGIN}/../..")
endif()
if(NOT APPLE) # its own calls stay its own, if the process holds the other library too
  target_link_options(tensorflowlite_c PRIVATE LINKER:-Bsymbolic
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()
install(TARGETS tensorflowlite_c LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/ferry/tflite
        COMPONENT runtime)
