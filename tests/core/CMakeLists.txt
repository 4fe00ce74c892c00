ferry_add_tests(core)
if(CMAKE_CROSSCOMPILING_EMULATOR)
  target_compile_definitions(test_core PRIVATE IS_EMULATED)
endif()
