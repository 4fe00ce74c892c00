/* ferry conform: tries a backend on seeded cases of every operator that it claims. */
#include "commands/commands.h"
#include "conform/checks.h"
#include "conform/isolate.h"
#include "conform/save.h"
#include "text/format.h"
#include "text/json.h"
#include "workload.h"

#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { DEFAULT_CASES = 16, GRAPHS_PER_CASE = 8, CASES_PER_VARIANT = 8, CASE_SECONDS = 120 };

/* A row is one subject in one flavour. It ends at its first failure. */
typedef struct row {
    int32_t tried, claimed;
    int32_t varied[VARIANT_COUNT]; /* how many of each the backend has passed */
    variant variant;               /* being tried */
    bool failed;
    char cause[512];
} row;

/* Shared with the process that calls the backend, which starts again after a crash. */
typedef struct campaign {
    const settings *given;
    ferry_options options;
    char backend[128];  /* empty until it is found */
    char backends[144]; /* it, and the reference for what it declines */
    ferry_error error;  /* why the campaign could not go on */
    size_t next_row;
    row rows[];
} campaign;

/* Whether a list split by commas, semicolons or spaces has the word, in any case. */
static bool lists(const char *list, const char *word) {
    while (*(list += strspn(list, ",; \t\r\n"))) {
        size_t length = strcspn(list, ",; \t\r\n");
        if (length == strlen(word) && strncasecmp(list, word, length) == 0)
            return true;
        list += length;
    }
    return false;
}

static bool is_wanted(const settings *given, size_t subject, flavour in) {
    return subject_takes(subject, in) &&
           (!given->operators || lists(given->operators, subject_name(subject))) &&
           (!given->types || lists(given->types, flavour_name(in)));
}

static case_request request_at(const campaign *c, size_t index) {
    return (case_request){index / FLAVOUR_COUNT, (flavour)(index % FLAVOUR_COUNT), c->given->seed,
                          c->rows[index].tried, c->rows[index].variant};
}

static char *case_folder(const campaign *c, const case_request *request) {
    return format_string("%s/%s_%s_%d%s", c->given->output ? c->given->output : "conform-cases",
                         subject_name(request->subject), flavour_name(request->flavour),
                         request->number, variant_name(request->variant));
}

static ferry_status save_case(const campaign *c, const case_request *request, ferry_error *error) {
    char *folder = case_folder(c, request);
    ferry_status status = within(case_save(request, folder, error), error, folder);
    free(folder);
    return status;
}

static void record_failure(row *r, const char *cause) {
    r->failed = true;
    snprintf(r->cause, sizeof r->cause, "%s%s%.400s", variant_phrase(r->variant),
             r->variant ? ", " : "", cause);
}

static int32_t case_count(const campaign *c) {
    return c->given->cases ? c->given->cases : DEFAULT_CASES;
}

static examination begin_exam(const campaign *c, const case_request *request) {
    return (examination){.backend = c->backend,
                         .options = c->options,
                         .number = request->number,
                         .rounds = request->variant == VARIANT_LARGE ? 1 : 3};
}

/* One with too many outputs, or that the reference refuses as a cut-down build may, is no case. */
static bool make_variant(const case_request *request, test_case *made) {
    ferry_error ignored;
    trial reference = {0};
    return case_make(request, made, &ignored) == FERRY_OK &&
           ferry_model_graph(made->model, 0)->output_count <= MAX_CASE_OUTPUTS &&
           trial_close(&reference, open_on_reference(made, &reference, &ignored), &ignored) ==
               FERRY_OK;
}

static ferry_status check_variant(examination *exam, const case_request *request,
                                  ferry_error *error) {
    if (request->variant < VARIANT_WEIGHTS)
        return check_forward(exam, error);
    test_case original;
    FERRY_TRY(case_make_original(request, &original, error));
    ferry_status status = check_beside(exam, &original, error);
    ferry_model_destroy(original.model);
    return status;
}

/* Each is tried until the backend has claimed its share, so a choosy one meets as many. */
static ferry_status try_variants(const campaign *c, row *r, case_request request,
                                 ferry_error *error) {
    for (r->variant = VARIANT_NONE + 1; r->variant < VARIANT_COUNT; r->variant++) {
        const int32_t share = r->variant == VARIANT_LARGE
                                  ? case_count(c) / DEFAULT_CASES
                                  : (case_count(c) - 1) / CASES_PER_VARIANT + 1;
        request.variant = r->variant;
        examination exam = begin_exam(c, &request);
        ferry_status status = FERRY_OK;
        if (r->varied[r->variant] < share && make_variant(&request, &exam.made))
            status = check_variant(&exam, &request, error);
        ferry_model_destroy(exam.made.model);
        FERRY_TRY(status);
        r->varied[r->variant] += exam.claimed;
    }
    r->variant = VARIANT_NONE;
    return FERRY_OK;
}

static ferry_status try_case(campaign *c, row *r, const case_request *request) {
    examination exam = begin_exam(c, request);
    bool backward = request->flavour == FLAVOUR_BACKWARD;
    ferry_error cause;
    ferry_status status = case_make(request, &exam.made, &cause);
    alarm(CASE_SECONDS);
    if (status == FERRY_OK)
        status = c->given->claims_only ? check_claim(&exam, backward, &cause)
                 : backward            ? check_backward(&exam, &cause)
                                       : check_forward(&exam, &cause);
    /* builtin is the reference, and has no partitions or caches to get wrong. */
    if (status == FERRY_OK && exam.claimed && !backward && !c->given->claims_only &&
        strcmp(c->backend, "builtin") != 0)
        status = try_variants(c, r, *request, &cause);
    ferry_model_destroy(exam.made.model);
    alarm(0);
    if (status != FERRY_OK) {
        record_failure(r, cause.message);
        return FERRY_OK;
    }
    r->tried++;
    r->claimed += exam.claimed;
    return exam.claimed && c->given->save_all ? save_case(c, request, &c->error) : FERRY_OK;
}

static void print_subject(const campaign *c, size_t subject) {
    int column = 0;
    for (flavour in = 0; in < FLAVOUR_COUNT; in++) {
        const row *r = &c->rows[subject * FLAVOUR_COUNT + in];
        if (!r->claimed && !r->failed)
            continue;
        if (column == 0)
            column = printf("%-28s", subject_name(subject));
        printf(" %s", flavour_name(in));
        if (r->failed)
            printf(" FAILED");
        else if (r->claimed < r->tried)
            printf(" (%d/%d)", r->claimed, r->tried);
    }
    if (column)
        putchar('\n');
    fflush(stdout);
}

static void find_backend(void *user, const ferry_backend_report *backend) {
    campaign *c = user;
    char wanted[sizeof c->backend] = "";
    sscanf(c->given->operand, "%127s", wanted);
    if (c->backend[0] || !(lists(backend->name, wanted) || lists(backend->aliases, wanted)))
        return;
    snprintf(c->backend, sizeof c->backend, "%s", backend->name);
    if (!backend->available)
        set_error(&c->error, FERRY_BACKEND_ERROR, "%s is not available: %s", backend->name,
                  backend->detail);
}

static void run_rows(void *user) {
    campaign *c = user;
    if (!c->backend[0] &&
        ferry_list_backends(&c->options, find_backend, c, &c->error) == FERRY_OK && !c->backend[0])
        set_error(&c->error, FERRY_BAD_ARGUMENT,
                  "there is no backend \"%s\"; `ferry backends` lists them", c->given->operand);
    snprintf(c->backends, sizeof c->backends, "%s;builtin", c->backend);
    c->options.backends = c->backends;
    for (; c->error.status == FERRY_OK && c->next_row < subject_count() * FLAVOUR_COUNT;
         c->next_row++) {
        row *r = &c->rows[c->next_row];
        case_request request = request_at(c, c->next_row);
        int64_t cases = case_count(c);
        cases *= request.subject == subject_count() - 1 ? GRAPHS_PER_CASE : 1;
        while (is_wanted(c->given, request.subject, request.flavour) && !r->failed &&
               r->tried < cases && try_case(c, r, &request) == FERRY_OK)
            request.number++;
        if (request.flavour == FLAVOUR_COUNT - 1 && !c->given->json)
            print_subject(c, request.subject);
    }
}

static ferry_status run_campaign(campaign *c, ferry_error *error) {
    for (;;) {
        ferry_status status = run_isolated(run_rows, c, error);
        if (status == FERRY_OK && c->error.status == FERRY_OK &&
            c->next_row < subject_count() * FLAVOUR_COUNT)
            status = FAIL(error, FERRY_BACKEND_ERROR, "it ended the process");
        if (status == FERRY_OK) {
            *error = c->error;
            return c->error.status;
        }
        if (status != FERRY_BACKEND_ERROR || !c->backend[0] ||
            c->next_row == subject_count() * FLAVOUR_COUNT)
            return within(status, error, "while loading the backends");
        record_failure(&c->rows[c->next_row], error->message);
    }
}

static json_t *describe_row(const row *r, const case_request *request) {
    return json_pack("{ss ss si si so}", "operator", subject_name(request->subject), "type",
                     flavour_name(request->flavour), "tried", r->tried, "claimed", r->claimed,
                     "failure", json_of_text(r->failed ? r->cause : NULL));
}

static void report_failure(const campaign *c, const row *r, const case_request *request) {
    char *folder = case_folder(c, request);
    ferry_error error;
    print_message("FAILED ", folder);
    print_message("  ", r->cause);
    if (save_case(c, request, &error) != FERRY_OK)
        print_message("  It could not be saved: ", error.message);
    free(folder);
}

static ferry_status report(const campaign *c, ferry_error *error) {
    json_t *rows = json_array();
    size_t claimed = 0;
    size_t failures = 0;
    for (size_t i = 0; i < subject_count() * FLAVOUR_COUNT; i++) {
        const row *r = &c->rows[i];
        case_request request = request_at(c, i);
        claimed += (size_t)r->claimed;
        failures += r->failed;
        if (r->tried || r->failed)
            json_array_append_new(rows, describe_row(r, &request));
        if (r->failed)
            report_failure(c, r, &request);
    }
    if (c->given->json)
        json_print(json_pack("{so sO}", "backend", json_of_text(c->backend), "results", rows));
    json_decref(rows);
    if (failures)
        return FAIL(error, FERRY_BACKEND_ERROR, "%s failed %zu case%s", c->backend, failures,
                    plural(failures));
    if (claimed == 0)
        return FAIL(error, FERRY_UNSUPPORTED, "%s claimed none of the cases", c->backend);
    if (!c->given->json)
        printf("%s %s %zu case%s\n", printable(c->backend).text,
               c->given->claims_only ? "claims" : "passed", claimed, plural(claimed));
    return FERRY_OK;
}

static ferry_status check_filters(const settings *given, ferry_error *error) {
    for (size_t i = 0; i < subject_count() * FLAVOUR_COUNT; i++)
        if (is_wanted(given, i / FLAVOUR_COUNT, (flavour)(i % FLAVOUR_COUNT)))
            return FERRY_OK;
    return FAIL(error, USAGE_ERROR,
                "no case has such operators and types; "
                "`ferry conform builtin --claims` lists them");
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

/* The cases' compiled forms would crowd the user's own out of the usual cache folder. */
static ferry_status run_in_own_cache(campaign *c, ferry_error *error) {
    const char *named = getenv("FERRY_CACHE"), *parent = getenv("TMPDIR");
    char *folder = format_string("%s/ferry-conform-XXXXXX", parent && *parent ? parent : "/tmp");
    c->options.cache_folder = named && *named ? NULL : mkdtemp(folder);
    ferry_status status = run_campaign(c, error);
    if (c->options.cache_folder)
        nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(folder);
    return status;
}

ferry_status command_conform(const settings *given, ferry_error *error) {
    FERRY_TRY(check_filters(given, error));
    size_t bytes = sizeof(campaign) + subject_count() * FLAVOUR_COUNT * sizeof(row);
    campaign *c = shared_allocate(bytes);
    if (!c)
        return FAIL(error, FERRY_NO_MEMORY, "out of memory");
    workload work;
    workload_begin(given, &work);
    c->given = given;
    c->options = work.options;
    c->options.check_backends = true;
    c->options.op_backend = "";
    /* Warnings tell of claims that were not kept, so no variable may silence them. */
    const char *level = getenv("FERRY_LOG");
    if (!level || !(lists(level, "info") || lists(level, "debug")))
        c->options.log_level = FERRY_LOG_WARN;
    ferry_status status = run_in_own_cache(c, error);
    if (status == FERRY_OK)
        status = report(c, error);
    shared_release(c, bytes);
    workload_close(&work);
    return status;
}
