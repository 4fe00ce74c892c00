if(TARGET ferry_cli)
  ferry_add_tests(cli ferry_cli_parts PkgConfig::PICTURES
                  $<TARGET_NAME_IF_EXISTS:text_attending_toy>)
  target_compile_definitions(test_cli PRIVATE FERRY_HAS_TEXT=$<TARGET_EXISTS:ferry_text>)
  add_dependencies(test_cli ferry_cli example_make_cnn example_classify example_personalise mock_plugin)
endif()

# The tests call these by name from a shell, which cannot start another processor's programs.
if(TARGET ferry_cli AND CMAKE_CROSSCOMPILING_EMULATOR)
  foreach(program bin/ferry examples/make_cnn examples/classify examples/personalise)
    cmake_path(GET program FILENAME name)
    file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/emulated/${name}
         CONTENT "#!/bin/sh\nexec ${CMAKE_CROSSCOMPILING_EMULATOR} '${PROJECT_BINARY_DIR}/${program}' \"$@\"\n"
         FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
  endforeach()
endif()
