file(GLOB sources CONFIGURE_DEPENDS *.c interface/*.c)
ferry_add_backend(delegate ${sources})
target_link_libraries(ferry_backend_delegate PRIVATE ${CMAKE_DL_LIBS})
