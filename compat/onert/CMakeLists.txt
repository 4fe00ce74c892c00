# libonert.so, in a folder of its own so that it shadows nothing unasked.
if(NOT CMAKE_SYSTEM_NAME MATCHES "Linux|Android") # where onert itself runs
  return()
endif()
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(ferry_onert SHARED ${sources})
target_link_libraries(ferry_onert PRIVATE ferry Threads::Threads m)
set_target_properties(ferry_onert PROPERTIES OUTPUT_NAME onert INSTALL_RPATH $ORIGIN/../..
                      BUILD_WITH_INSTALL_RPATH ON
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ferry/onert)
install(TARGETS ferry_onert LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/ferry/onert)
