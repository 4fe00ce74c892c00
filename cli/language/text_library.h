/* libferry_text is loaded by the commands that need it, as library.h describes. Once it is, its
 * functions go by their own names. */
#ifndef FERRY_CLI_LANGUAGE_TEXT_LIBRARY_H
#define FERRY_CLI_LANGUAGE_TEXT_LIBRARY_H

#include "ferry/corpus.h"

ferry_status text_library_load(ferry_error *error);

#ifdef FERRY_TEXT_FILE /* a static build links it instead */
// clang-format off
#define TEXT_FUNCTIONS(F)                                                                          \
    F(text_create) F(text_destroy) F(text_describe) F(text_session) F(text_encode) F(text_prefill) \
    F(text_generate) F(text_chat) F(text_add_message) F(text_reset) F(text_cancel)                 \
    F(text_create_trainer) F(corpus_create) F(corpus_destroy) F(corpus_add_file)                   \
    F(corpus_add_tokens) F(corpus_length) F(corpus_cut)
// clang-format on
#define TEXT_POINTER(name) __typeof__(ferry_##name) *(name);
extern struct text_functions { TEXT_FUNCTIONS(TEXT_POINTER) } text_library;

#define ferry_text_create text_library.text_create
#define ferry_text_destroy text_library.text_destroy
#define ferry_text_describe text_library.text_describe
#define ferry_text_session text_library.text_session
#define ferry_text_encode text_library.text_encode
#define ferry_text_prefill text_library.text_prefill
#define ferry_text_generate text_library.text_generate
#define ferry_text_chat text_library.text_chat
#define ferry_text_add_message text_library.text_add_message
#define ferry_text_reset text_library.text_reset
#define ferry_text_cancel text_library.text_cancel
#define ferry_text_create_trainer text_library.text_create_trainer
#define ferry_corpus_create text_library.corpus_create
#define ferry_corpus_destroy text_library.corpus_destroy
#define ferry_corpus_add_file text_library.corpus_add_file
#define ferry_corpus_add_tokens text_library.corpus_add_tokens
#define ferry_corpus_length text_library.corpus_length
#define ferry_corpus_cut text_library.corpus_cut
#endif

#endif
