if(TARGET ferry_cli)
  ferry_add_tests(cli ferry_cli_parts)
  add_dependencies(test_cli ferry_cli example_make_cnn example_classify example_personalise mock_plugin)
endif()
