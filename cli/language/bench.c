/* ferry bench --prefill N --decode M: times a prompt of random tokens, and the tokens after it. */
#include "commands/commands.h"
#include "commands/plan.h"
#include "commands/times.h"
#include "language/speaker.h"
#include "text/format.h"

#include <stdlib.h>

enum { DEFAULT_PREFILL = 128, DEFAULT_DECODE = 32, DEFAULT_RUNS = 3 };

typedef struct speeds {
    int32_t prefill, decode, runs;
    int32_t *prompt;
    double first_run_ms, cold_token_ms;            /* the first run also compiles the model */
    double *first_token_ms, *decode_ms, *whole_ms; /* each sorted */
    size_t peak_rss_bytes;
} speeds;

/* The prompt's own run gives the first token. */
static ferry_status run_once(ferry_text *text, const speeds *times, const ferry_reply **reply,
                             ferry_error *error) {
    const ferry_generation how =
        FERRY_GENERATION(.max_tokens = times->decode + 1, .sampling = &(ferry_sampling){0},
                         .ignore_model_stops = true);
    return ferry_text_generate(text, (ferry_tokens){times->prompt, times->prefill}, &how, reply,
                               error);
}

static ferry_status measure(ferry_text *text, int32_t warmup, speeds *times, ferry_error *error) {
    for (int32_t run = -warmup; run < times->runs; run++) {
        const ferry_reply *reply = NULL;
        /* Another first token empties the cache, and keeps the pages that warming up brought in. */
        times->prompt[0] = (times->prompt[0] + 1) % ferry_text_describe(text)->vocabulary;
        FERRY_TRY(run_once(text, times, &reply, error));
        int32_t at = run < 0 ? 0 : run;
        times->first_token_ms[at] = reply->first_token_ms;
        times->decode_ms[at] = reply->decode_ms;
        times->whole_ms[at] = reply->first_token_ms + reply->decode_ms;
        if (run == -warmup) {
            times->cold_token_ms = reply->first_token_ms;
            times->first_run_ms = times->whole_ms[at];
        }
    }
    times->peak_rss_bytes = peak_resident_bytes();
    sort_numbers(times->first_token_ms, (size_t)times->runs);
    sort_numbers(times->decode_ms, (size_t)times->runs);
    sort_numbers(times->whole_ms, (size_t)times->runs);
    return FERRY_OK;
}

/* With the prompt in the cache, only the steps of decoding are timed. */
static ferry_status profile(ferry_text *text, const speeds *times, ferry_error *error) {
    const float *logits = NULL;
    FERRY_TRY(
        ferry_text_prefill(text, (ferry_tokens){times->prompt, times->prefill}, &logits, error));
    ferry_session_profile(ferry_text_session(text), true);
    return run_once(text, times, NULL, error);
}

static void report(const settings *given, const speeds *times, double load_ms,
                   const ferry_plan_report *plan) {
    size_t runs = (size_t)times->runs;
    double first_ms = quantile(times->first_token_ms, runs, 0.5);
    double prefill = 1e3 * times->prefill / first_ms;
    double decode = times->decode ? 1e3 * times->decode / quantile(times->decode_ms, runs, 0.5) : 0;
    if (!given->json) {
        printf("prefill %.1f tokens a second, first token after %.4g ms, for a prompt of %d\n"
               "decode %.1f tokens a second, for the next %d; medians of %zu run%s on %d thread%s\n"
               "load %.4g ms, first token of the first run %.4g ms, peak resident memory %s\n",
               prefill, first_ms, times->prefill, decode, times->decode, runs, plural(runs),
               plan->threads, plural((size_t)plan->threads), load_ms, times->cold_token_ms,
               bytes_text(times->peak_rss_bytes).text);
        if (given->profile)
            print_profile(plan, (size_t)times->decode);
        return;
    }
    json_t *root = json_pack(
        "{sf sf sf sf sf sf sf sf sf sI sI si si si si}", "prefill_tokens_per_s", prefill,
        "decode_tokens_per_s", decode, "first_token_ms", first_ms, "open_to_first_token_ms",
        load_ms + times->cold_token_ms, "median_ms", quantile(times->whole_ms, runs, 0.5), "min_ms",
        times->whole_ms[0], "p90_ms", quantile(times->whole_ms, runs, 0.9), "load_ms", load_ms,
        "first_run_ms", times->first_run_ms, "arena_bytes", (json_int_t)total_arena_bytes(plan),
        "peak_rss_bytes", (json_int_t)times->peak_rss_bytes, "prefill", times->prefill, "decode",
        times->decode, "runs", times->runs, "threads", plan->threads);
    if (given->profile)
        json_object_set_new(root, "steps", profile_json(plan, (size_t)times->decode));
    json_print(root);
}

static ferry_status bench(const settings *given, const speaker *model, speeds *times,
                          ferry_error *error) {
    const ferry_text_info *info = ferry_text_describe(model->text);
    if (times->prefill > info->capacity - times->decode)
        return FAIL(error, FERRY_OVER_LIMIT,
                    "a prompt of %d tokens and %d more do not fit the model's cache of %d",
                    times->prefill, times->decode, info->capacity);
    times->prompt = allocate((size_t)times->prefill, sizeof *times->prompt);
    uint64_t seed = 0;
    for (int32_t i = 0; i < times->prefill; i++)
        times->prompt[i] = (int32_t)(next_random(&seed) % (uint64_t)info->vocabulary);
    times->first_token_ms = allocate((size_t)times->runs, 3 * sizeof(double));
    times->decode_ms = times->first_token_ms + times->runs;
    times->whole_ms = times->decode_ms + times->runs;
    FERRY_TRY(measure(model->text, given->warmup < 0 ? 1 : given->warmup, times, error));
    if (given->profile)
        FERRY_TRY(profile(model->text, times, error));
    const ferry_plan_report *plan = NULL;
    FERRY_TRY(ferry_session_report(ferry_text_session(model->text), &plan, error));
    report(given, times, model->work.load_ms, plan);
    return FERRY_OK;
}

ferry_status command_bench_text(const settings *given, ferry_error *error) {
    if (given->train || given->inputs.count || given->shapes.count)
        return FAIL(error, USAGE_ERROR,
                    "--prefill and --decode do not go with --train, -i or --shape");
    speeds times = {given->prefill ? given->prefill : DEFAULT_PREFILL,
                    given->decode >= 0 ? given->decode : DEFAULT_DECODE,
                    given->runs ? given->runs : DEFAULT_RUNS};
    speaker model;
    ferry_status status = speaker_open(given, &model, error);
    if (status == FERRY_OK)
        status = bench(given, &model, &times, error);
    free(times.first_token_ms);
    free(times.prompt);
    speaker_close(&model);
    return status;
}
