#include "base/error.h"
#include "support/test.h"

TEST(control_characters_in_a_message_are_escaped_once) {
    error_write(&test_error, FERRY_BAD_MODEL, "\"%s\" is odd", "a\nb\033é");
    error_prefix(&test_error, "%s: ", "c\r");
    ck_assert_str_eq(test_error.message, "c\\x0d: \"a\\x0ab\\x1bé\" is odd");
}

TEST_LOOP(a_long_message_is_cut_short_visibly, 8) {
    char *name = memset(test_allocate(3001), iteration < 4 ? 'a' : '\n', 3000);
    error_write(&test_error, FERRY_BAD_MODEL, "%*s%s", iteration % 4, "", name);
    error_append(&test_error, "more");
    size_t length = strlen(test_error.message);
    ck_assert(length > 2000 && length < sizeof test_error.message);
    ck_assert_str_eq(test_error.message + length - 3, "...");
}
