ferry_add_tests(reference)
