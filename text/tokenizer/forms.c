/* utf8proc knows the characters. Its own loop is not used, as it would lose the marks, and sorts a
 * run of accents in quadratic time. */
#include "tokenizer/forms.h"

#include "basics/utf8.h"

#include <stdlib.h>
#include <utf8proc.h>

typedef struct letter {
    int32_t code;
    uint32_t place;
    uint8_t rank; /* the combining class */
    char marks;
} letter;
typedef LIST_OF(letter) letter_list;

static bool decompose(unsigned form, marked_view text, letter_list *letters) {
    const utf8proc_option_t options = UTF8PROC_DECOMPOSE | (form & FORM_NFKD ? UTF8PROC_COMPAT : 0);
    for (size_t at = 0, length; at < text.count; at += length) {
        int32_t code, parts[32];
        int boundary = 0;
        length = utf8_read(text.data + at, text.count - at, &code);
        const utf8proc_ssize_t count = utf8proc_decompose_char(code, parts, 32, options, &boundary);
        for (utf8proc_ssize_t i = 0; i < count && i < 32; i++) {
            const letter next = {parts[i], (uint32_t)letters->count,
                                 (uint8_t)utf8proc_get_property(parts[i])->combining_class,
                                 (char)marks_between(text, at, at + length)};
            if (!LIST_ADD(letters, next))
                return false;
        }
    }
    return true;
}

static int compare_letters(const void *left, const void *right) {
    const letter *a = left, *b = right;
    return a->rank != b->rank ? a->rank - b->rank : (a->place > b->place) - (a->place < b->place);
}

static void order_accents(letter_list *letters) {
    for (size_t start = 0, end; start < letters->count; start = end + 1) {
        for (end = start; end < letters->count && letters->data[end].rank;)
            end++;
        if (end - start > 1)
            qsort(letters->data + start, end - start, sizeof(letter), compare_letters);
    }
}

static void compose(letter_list *letters) {
    letter *base = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < letters->count; i++) {
        const letter next = letters->data[i];
        /* utf8proc 2.8 would swallow U+11A7, which lies just before Hangul's last consonants. */
        if (base && next.code >= 0x300 && next.code != 0x11A7 &&
            (base == &letters->data[kept - 1] || letters->data[kept - 1].rank < next.rank)) {
            int32_t pair[] = {base->code, next.code};
            if (utf8proc_normalize_utf32(pair, 2, UTF8PROC_COMPOSE | UTF8PROC_STABLE) == 1) {
                base->code = pair[0];
                base->marks = (char)(base->marks | next.marks);
                continue;
            }
        }
        if (!next.rank)
            base = &letters->data[kept];
        letters->data[kept++] = next;
    }
    letters->count = kept;
}

bool form_apply(unsigned form, marked_view text, marked_text *out) {
    letter_list letters = {0};
    bool ok = true;
    /* Nothing joins or passes an ASCII character from the left, so the text is cut before each. */
    for (size_t start = 0, end; ok && start < text.count; start = end) {
        for (end = start + 1; end < text.count && (unsigned char)text.data[end] >= 0x80;)
            end++;
        letters.count = 0;
        ok = decompose(form, marked_part(text, start, end), &letters);
        order_accents(&letters);
        if (form & FORM_NFC)
            compose(&letters);
        for (size_t i = 0; ok && i < letters.count; i++)
            ok = marked_append_code(out, letters.data[i].code, letters.data[i].marks);
    }
    free(letters.data);
    return ok;
}
