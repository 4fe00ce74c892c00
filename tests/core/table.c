/* CSV files as people and spreadsheets save them. */
#include "ferry/table.h"
#include "support/graphs.h"

#include <string.h>

static ferry_status read_three(const char *text, float *values, int32_t *classes) {
    ferry_table *table = NULL;
    ferry_status status = ferry_table_create(text, strlen(text), NULL, &table, &test_error);
    if (status == FERRY_OK) {
        ck_assert_msg(ferry_table_row_count(table) == 3, "%s", text);
        status = ferry_table_read_numbers(table, (int32_t[]){0, 1}, 2, values, &test_error);
    }
    if (status == FERRY_OK)
        status = ferry_table_read_classes(table, 2, classes, &test_error);
    ferry_table_destroy(table);
    return status;
}

TEST(every_form_of_a_table_gives_the_same_samples) {
    static const char *const forms[] = {
        "1.5,2,yes\n-3,40,no\n0,0.25,yes",
        "a,b,c\n1.5,2,yes\n-3,4e1,no\n0,.25,yes\n",
        "\xef\xbb\xbf\"a\",\"b,\"\"\",c\n\"1.5\", 2 ,yes\n-3,40,no\n0,0.25,\"yes\"\n",
        "a,b,c\r\n1.5,2,yes\r\n\r\n,,\r\n-3,40,no\r\n0,0.25,yes\r\n",
        "Survey, part two;;\n;;\nYear;2024\na;b;c\n1,5;2;yes\n-3;40;no\n0;0,25;yes\n",
        "A title\r1,5\t2\tyes\r-3\t40\tno\r0\t0,25\tyes\r",
        ",a,b,c\n7,1.5,2,yes\n3,-3,40,no\n5,0,0.25,yes\n",
    };
    SKIP_UNLESS(FERRY_HAS_CSV, "libcsv");
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
        float values[6] = {0};
        int32_t classes[3] = {0};
        ASSERT_OK(read_three(forms[i], values, classes));
        ASSERT_CLOSE(values, ((float[]){1.5F, 2, -3, 40, 0, 0.25F}), 6, 0);
        ck_assert(classes[0] == 1 && classes[1] == 0 && classes[2] == 1);
    }
}

TEST(a_table_that_is_unclear_names_its_cell) {
    static const char *const cases[][2] = {
        {"a,b,c\r\n\r\nNA,NA,x\r\n1,2,y\r\n3,4,x", "row 3, column 1 (\"a\"): \"NA\" is not"},
        {"1,,x\n1,2,y\n3,4,x", "row 1, column 2 is empty"},
        {"1,\"1,234\",x\n1,2,y\n3,4,x", "thousands"},
        {"1;1.234;x\n1,5;2;y\n3;4;x", "thousands"},
        {"a,b,c\n1,5,2,x\n1,2,y\n3,4,x", "row 2 has 4 fields"},
        {"1,2,x\n1,2,\"y\n3,4,x", "row 2 has a stray or unclosed quote"},
        {"1,2,x\n1,2,y\n3,4,X", "letter case"},
        {"1,2,x\n1,1e39,y\n3,4,x", "too large"},
        {",,\n", "no rows"},
    };
    SKIP_UNLESS(FERRY_HAS_CSV, "libcsv");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        ck_assert_int_eq(read_three(cases[i][0], (float[6]){0}, (int32_t[3]){0}), FERRY_BAD_DATA);
        ck_assert_msg(strstr(test_error.message, cases[i][1]), "%s", test_error.message);
    }
}
