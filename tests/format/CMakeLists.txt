ferry_add_tests(format)
