ferry_add_tests(rewrite)
