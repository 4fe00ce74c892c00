# A static build has one copy of each backend, so they cannot differ.
if(NOT FERRY_STATIC)
  ferry_add_tests(train_mismatch)
  target_include_directories(test_train_mismatch PRIVATE ${PROJECT_SOURCE_DIR}/backends)
  set_target_properties(test_train_mismatch PROPERTIES ENABLE_EXPORTS ON)
  # The second definition of the table is the point of the test.
  set_tests_properties(train_mismatch PROPERTIES ENVIRONMENT ASAN_OPTIONS=detect_odr_violation=0)
endif()
