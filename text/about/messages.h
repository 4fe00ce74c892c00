/* The fields that Ferry reads of LiteRT-LM's and MediaPipe's messages. Enumerations are INT32. */
#ifndef FERRY_TEXT_ABOUT_MESSAGES_H
#define FERRY_TEXT_ABOUT_MESSAGES_H

#include "basics/message.h"

#define TOKEN_IDS_FIELDS(F, m) F(m, MANY, ids, 1, INT32)
#define TOKEN_UNION_FIELDS(F, m)                                                                   \
    F(m, PART, ids, 1, stored_token_ids)                                                           \
    F(m, TEXT, text, 2, STRING)
#define AFFIXES_FIELDS(F, m)                                                                       \
    F(m, TEXT, prefix, 1, STRING)                                                                  \
    F(m, TEXT, suffix, 2, STRING)
#define ROLE_AFFIXES_FIELDS(F, m)                                                                  \
    F(m, PART, user, 1, stored_affixes)                                                            \
    F(m, PART, model, 2, stored_affixes)                                                           \
    F(m, PART, system, 3, stored_affixes)
#define SAMPLER_FIELDS(F, m)                                                                       \
    F(m, ONE, type, 1, INT32) /* 1 top k, 2 top p, 3 greedy */                                     \
    F(m, ONE, k, 2, INT32)                                                                         \
    F(m, ONE, p, 3, FLOAT)                                                                         \
    F(m, ONE, temperature, 4, FLOAT)                                                               \
    F(m, ONE, seed, 5, INT32)
#define LLM_METADATA_FIELDS(F, m)                                                                  \
    F(m, PART, start, 1, stored_token_union)                                                       \
    F(m, PARTS, stops, 2, stored_token_union)                                                      \
    F(m, PART, affixes, 3, stored_role_affixes)                                                    \
    F(m, PART, sampler, 4, stored_sampler)                                                         \
    F(m, ONE, max_tokens, 5, INT32)                                                                \
    F(m, TEXT, jinja, 7, STRING)                                                                   \
    F(m, PART, suppressed, 9, stored_token_ids)                                                    \
    F(m, PART, pad, 13, stored_token_union)
#define STATE_BUFFER_FIELDS(F, m)                                                                  \
    F(m, TEXT, prefill_input, 1, STRING)                                                           \
    F(m, TEXT, prefill_output, 2, STRING)                                                          \
    F(m, TEXT, decode_input, 3, STRING)                                                            \
    F(m, TEXT, decode_output, 4, STRING)                                                           \
    F(m, ONE, type, 6,                                                                             \
      INT32) /* 1 and 2 keys and values, 3 and 4 those of a window, 5 recurrent */                 \
    F(m, ONE, sequence_axis, 7, INT32)                                                             \
    F(m, ONE, least_length, 8, INT32)
#define MASK_SETTINGS_FIELDS(F, m)                                                                 \
    F(m, ONE, type, 1, INT32) /* 2 lets a token see those after it */                              \
    F(m, ONE, window, 3, INT32)
#define LLM_EXECUTOR_FIELDS(F, m)                                                                  \
    F(m, PARTS, states, 2, stored_state_buffer)                                                    \
    F(m, PART, masks, 3, stored_mask_settings)
#define EXECUTOR_METADATA_FIELDS(F, m) F(m, PART, llm, 1, stored_llm_executor)
#define TASK_AFFIXES_FIELDS(F, m)                                                                  \
    F(m, TEXT, opening, 1, STRING)                                                                 \
    F(m, TEXT, prefix, 2, STRING)                                                                  \
    F(m, TEXT, suffix, 3, STRING)
#define TASK_ROLE_AFFIXES_FIELDS(F, m)                                                             \
    F(m, PART, user, 1, stored_task_affixes)                                                       \
    F(m, PART, model, 2, stored_task_affixes)                                                      \
    F(m, PART, system, 3, stored_task_affixes)
#define LLM_PARAMETERS_FIELDS(F, m)                                                                \
    F(m, ONE, start_id, 4, INT32)                                                                  \
    F(m, MANY, stops, 5, STRING)                                                                   \
    F(m, TEXT, start, 6, STRING)                                                                   \
    F(m, MANY, normalizations, 7, INT32) /* 1 maps each byte to a character, as GPT-2 does */      \
    F(m, PART, prompt, 8, stored_task_affixes)                                                     \
    F(m, PART, affixes, 17, stored_task_role_affixes)

#define STORED_MESSAGES(M)                                                                         \
    M(stored_token_ids, TOKEN_IDS_FIELDS)                                                          \
    M(stored_token_union, TOKEN_UNION_FIELDS)                                                      \
    M(stored_affixes, AFFIXES_FIELDS)                                                              \
    M(stored_role_affixes, ROLE_AFFIXES_FIELDS)                                                    \
    M(stored_sampler, SAMPLER_FIELDS)                                                              \
    M(stored_llm_metadata, LLM_METADATA_FIELDS)                                                    \
    M(stored_state_buffer, STATE_BUFFER_FIELDS)                                                    \
    M(stored_mask_settings, MASK_SETTINGS_FIELDS)                                                  \
    M(stored_llm_executor, LLM_EXECUTOR_FIELDS)                                                    \
    M(stored_executor_metadata, EXECUTOR_METADATA_FIELDS)                                          \
    M(stored_task_affixes, TASK_AFFIXES_FIELDS)                                                    \
    M(stored_task_role_affixes, TASK_ROLE_AFFIXES_FIELDS)                                          \
    M(stored_llm_parameters, LLM_PARAMETERS_FIELDS)
STORED_MESSAGES(DECLARE_MESSAGE)

#endif
