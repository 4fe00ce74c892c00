if(TARGET ferry_cli)
  ferry_add_tests(cli ferry_cli_parts)
  add_dependencies(test_cli ferry_cli example_make_cnn example_classify example_personalise)
  # Until libferry has the whole public API.
  target_link_options(test_cli PRIVATE LINKER:--unresolved-symbols=ignore-all LINKER:--export-dynamic)
endif()
