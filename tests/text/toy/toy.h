/* A decoder whose logits show exactly what it was given, in the forms that converters write.
 *
 * Its first layer sums the tokens that each position sees, and its second sums those sums. Every
 * logit is that total, and the token that the script has for the position gets TOY_PEAK more. */
#ifndef FERRY_TESTS_TEXT_TOY_TOY_H
#define FERRY_TESTS_TEXT_TOY_TOY_H

#include "base/file.h"
#include "ferry/bundle.h"

enum {
    TOY_PAD,
    TOY_START,
    TOY_END,
    TOY_TURN,
    TOY_FIRST_BYTE,
    TOY_VOCABULARY = TOY_FIRST_BYTE + 256
};
enum { TOY_WIDTH = 96, TOY_RING = 8, TOY_WINDOW = 5, TOY_PEAK = 1 << 21 };

#define TOY_JINJA                                                                                  \
    "{{ bos_token }}{% for m in messages %}<turn>{{ m.role[0] }}{{ m.content }}</s>\n{% endfor %}" \
    "{% if add_generation_prompt %}<turn>a{% endif %}"

typedef enum toy_form {
    TOY_FLOAT_MASK,
    TOY_BOOL_MASK,
    TOY_NO_MASK,
    TOY_PARAMETERS, /* and a prefill with logits */
    TOY_EMBEDDERS,
    TOY_RING_CACHE, /* its first layer sees only TOY_WINDOW tokens */
    /* Its first layer keeps one sum, in a state as wide as the cache. TOY_END is its pad token. */
    TOY_RECURRENT,
    TOY_FORM_COUNT,
} toy_form;

typedef struct toy {
    toy_form form;
    /* The bytes that follow the first `script_at` tokens, again and again; \2 is TOY_END. */
    const char *script;
    int32_t script_at;
    const char *stop;  /* besides ".</s>\n" */
    const char *jinja; /* without it, prefixes and suffixes give the same as TOY_JINJA */
    int32_t seed;      /* of its sampling */
    bool is_task;
    file_piece decoder; /* another in its place, which the bundle frees */
} toy;

/* These end the program if they fail. The caller frees the bytes. */
file_piece toy_decoder(const toy *wanted);
file_piece toy_embedder(float scale);
file_piece toy_tokenizer(void);
/* A .task has no tokenizer.json, but this one's TOKENIZER_MODEL is one. */
file_piece toy_bundle(const toy *wanted);

/* With a decoder of real attention and random weights instead. It needs the tests' support. */
enum { TOY_ATTENDING_WIDTH = 160 };
file_piece toy_attending_bundle(void);

/* The total after these tokens. */
float toy_total(toy_form form, const int32_t *tokens, int32_t count);

#endif
