ferry_add_tests(core)
