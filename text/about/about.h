/* What a bundle, or the files beside a tokenizer, say about a language model. */
#ifndef FERRY_TEXT_ABOUT_ABOUT_H
#define FERRY_TEXT_ABOUT_ABOUT_H

#include "about/messages.h"
#include "ferry/bundle.h"
#include "ferry/text.h"
#include "tokenizer/tokenizer.h"

/* Some tokens, by their text or else by their ids. */
typedef struct token_phrase {
    const char *text;
    const int32_t *ids;
    size_t count;
} token_phrase;

typedef struct affixes {
    const char *prefix, *suffix;
} affixes;

enum { ROLE_USER, ROLE_ASSISTANT, ROLE_SYSTEM, ROLE_COUNT };

/* Starts as {0}. What the files do not say stays zero. */
typedef struct about {
    token_phrase start, end, pad, suppressed;
    LIST_OF(token_phrase) stops;
    const char *jinja;
    const char *opening; /* before the first message, where there is no Jinja */
    affixes roles[ROLE_COUNT];
    ferry_sampling sampling;
    int32_t max_tokens;
    bool maps_bytes;
    const stored_llm_executor *executor;

    /* The above points into these. */
    stored_llm_metadata *metadata;
    stored_llm_parameters *parameters;
    stored_executor_metadata *executor_metadata;
    LIST_OF(void *) owned;
} about;

ferry_status about_read_bundle(about *self, const ferry_model *model, ferry_error *error);
/* Fills in what is still unknown from the files of a Hugging Face folder. */
ferry_status about_read_folder(about *self, const char *folder, ferry_error *error);
/* From `path` if that is given, and otherwise from the bundle; NULL if that has none. */
ferry_status about_load_tokenizer(about *self, const ferry_model *model, const char *path,
                                  tokenizer **loaded, ferry_error *error);
void about_release(about *self);

/* The first section of that kind and, unless NULL, that name; or -1. */
int32_t section_find(const ferry_model *model, ferry_section_kind kind, const char *name);
/* These append to `bytes`. */
ferry_status section_load(const ferry_model *model, int32_t index, size_t most_bytes,
                          byte_list *bytes, ferry_error *error);
ferry_status file_load_whole(const char *path, size_t most_bytes, byte_list *bytes,
                             ferry_error *error);

#endif
