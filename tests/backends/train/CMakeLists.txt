ferry_add_tests(train_backend m ${CMAKE_DL_LIBS})
target_compile_definitions(test_train_backend PRIVATE $<$<BOOL:${FERRY_HAS_ONEDNN}>:FERRY_HAS_ONEDNN>)
