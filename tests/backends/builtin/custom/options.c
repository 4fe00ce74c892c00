#include "options.h"

#include "builtin/custom/attributes.h"

typedef struct writer {
    uint8_t *bytes;
    uint32_t at;
} writer;

static uint32_t put(writer *w, const void *data, size_t count) {
    memcpy(w->bytes + w->at, data, count);
    w->at += (uint32_t)count;
    return w->at - (uint32_t)count;
}

static uint32_t put_word(writer *w, uint32_t word) {
    return put(w, &word, sizeof word);
}

static uint32_t put_text(writer *w, const char *text) {
    put_word(w, (uint32_t)strlen(text));
    return put(w, text, strlen(text) + 1);
}

static uint32_t put_list(writer *w, const int32_t *list) {
    uint32_t count = 0;
    while (list[count] >= 0)
        count++;
    put_word(w, count);
    return put(w, list, count * sizeof *list);
}

/* Every slot is four bytes wide. */
ferry_operator custom_operator(const char *name, const option *options) {
    enum { FLOAT = 3 << 2 | 2, STRING = 5 << 2 | 2, MAP = 9 << 2 | 2, INTEGERS = 11 << 2 | 2 };
    enum { MAX_OPTIONS = 16 };
    writer w = {test_allocate(1024), 0};
    uint32_t keys[MAX_OPTIONS];
    uint32_t stored[MAX_OPTIONS];
    uint8_t types[MAX_OPTIONS];
    uint32_t count = 0;
    for (; options[count].key; count++) {
        keys[count] = put_text(&w, options[count].key);
        const option *given = &options[count];
        types[count] = given->list ? INTEGERS : given->text ? STRING : FLOAT;
        stored[count] =
            given->list ? put_list(&w, given->list) : put_text(&w, given->text ? given->text : "");
    }
    uint32_t key_list = put_word(&w, count) + 4;
    for (uint32_t i = 0; i < count; i++)
        put_word(&w, w.at - keys[i]);
    put_word(&w, w.at - key_list);
    put_word(&w, 4);
    uint32_t values = put_word(&w, count) + 4;
    for (uint32_t i = 0; i < count; i++)
        put(&w,
            types[i] != FLOAT ? (const void *)&(uint32_t){w.at - stored[i]} : &options[i].number,
            4);
    put(&w, types, count);
    put_word(&w, w.at - values);
    put(&w, (uint8_t[]){MAP, 4}, 2);
    ferry_operator op = PLAIN_CUSTOM(name);
    op.custom_options = w.bytes;
    op.custom_option_bytes = w.at;
    return op;
}

/* {a: -300, b: 0.25 (indirect), c: "NCHW", d: true, e: 200}, from the FlexBuffers library. */
static const uint8_t mixed_map[] = {97, 0,   98, 0,   0,  0,   128, 62,  99, 0,  4,  78, 67,
                                    72, 87,  0,  100, 0,  101, 0,   5,   21, 20, 15, 8,  7,
                                    5,  0,   1,  0,   5,  0,   212, 254, 30, 0,  25, 0,  1,
                                    0,  200, 0,  5,   34, 20,  105, 9,   15, 37, 1};

TEST(options_of_every_kind_are_read) {
    ferry_operator op = {.custom_options = mixed_map, .custom_option_bytes = sizeof mixed_map};
    ASSERT_OK(attributes_check(&op, &test_error));
    ck_assert_double_eq(attribute_number(&op, "a", 0), -300);
    ck_assert_double_eq(attribute_number(&op, "b", 0), 0.25);
    ck_assert_str_eq(attribute_text(&op, "c", ""), "NCHW");
    ck_assert_double_eq(attribute_number(&op, "d", 0), 1);
    ck_assert_double_eq(attribute_number(&op, "e", 0), 200);
    ck_assert_double_eq(attribute_number(&op, "ab", 7), 7);
    ck_assert_double_eq(attribute_number(&op, "c", 7), 7);
}

/* {a: [7, -300] (typed), b: [2, 0.5, "x"], c: 1}, from the FlexBuffers library. */
TEST(lists_of_one_type_and_of_several_are_read) {
    static const uint8_t bytes[] = {97, 0, 2,  0,  7, 0,  212, 254, 98, 0,  1,  120, 0, 0,
                                    0,  0, 3,  0,  0, 0,  2,   0,   0,  0,  0,  0,   0, 63,
                                    17, 0, 0,  0,  6, 14, 20,  99,  0,  3,  38, 31,  5, 3,
                                    1,  3, 40, 25, 1, 45, 42,  4,   6,  36, 1};
    ferry_operator op = {.custom_options = bytes, .custom_option_bytes = sizeof bytes};
    number_list a = attribute_list(&op, "a"), b = attribute_list(&op, "b");
    ck_assert(a.count == 2 && list_number(&a, 0) == 7 && list_number(&a, 1) == -300);
    ck_assert(b.count == 3 && list_number(&b, 0) == 2 && list_number(&b, 1) == 0.5);
    ck_assert_double_nan(list_number(&b, 2));
    ck_assert_uint_eq(attribute_list(&op, "c").count + attribute_list(&op, "d").count, 0);
}

TEST(damaged_options_never_lead_outside_themselves) {
    test_random random = {5};
    for (int i = 0; i < 5000; i++) {
        size_t count =
            i % 4 ? sizeof mixed_map : (size_t)random_between(&random, 1, sizeof mixed_map);
        uint8_t *bytes = memcpy(test_allocate(count), mixed_map + sizeof mixed_map - count, count);
        for (int damage = 0; damage <= i % 3; damage++)
            bytes[random_bits(&random) % count] = (uint8_t)random_bits(&random);
        ferry_operator op = {.custom_options = bytes, .custom_option_bytes = count};
        const char *text = attribute_text(&op, "c", NULL);
        if (text && !(text >= (char *)bytes && text + strlen(text) < (char *)bytes + count))
            ck_abort_msg("the text of mutation %d is outside the options", i);
        number_list list = attribute_list(&op, "b");
        if (list.count && list.at + list.count * list.width > count)
            ck_abort_msg("the list of mutation %d is outside the options", i);
        double number = attribute_number(&op, "b", 7);
        if (attributes_check(&op, NULL) != FERRY_OK && number != 7)
            ck_abort_msg("mutation %d is refused, but gives a value", i);
    }
}
