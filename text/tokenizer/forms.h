/* Unicode's normalization forms, on marked text. */
#ifndef FERRY_TEXT_TOKENIZER_FORMS_H
#define FERRY_TEXT_TOKENIZER_FORMS_H

#include "basics/marked.h"

enum { FORM_NFD = 0, FORM_NFC = 1, FORM_NFKD = 2, FORM_NFKC = 3 };

/* Appends the valid text in that form. Returns false when memory runs out. */
bool form_apply(unsigned form, marked_view text, marked_text *out);

#endif
