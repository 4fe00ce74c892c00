/* The app's settings and onert's variables, as Ferry's options. The core itself reads BACKENDS,
 * NUM_THREADS and the OP_BACKEND_ variables. */
#include "session.h"

#include "platform/environment.h"

#include <ferry/inspect.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SEPARATORS ";, \t"

static const char *variable(const char *name) {
    const char *value = platform_variable(name);
    return value && value[strspn(value, " \t")] ? value : NULL;
}

static bool is_on(const char *value) {
    return value && strtol(value, NULL, 10) != 0;
}

static nnfw_status keep(char **member, const char *text) {
    char *copy = strdup(text);
    if (!copy)
        return FAIL_NO_MEMORY();
    free(*member);
    *member = copy;
    return NNFW_OK;
}

void release_options(nnfw_session *self) {
    for (size_t i = 0; i < self->custom_count; i++)
        free(self->custom_operators[i]->user);
    free(self->custom_operators);
    free(self->backends);
    free(self->pins);
    free(self->backend_for_all);
    free(self->workspace);
}

nnfw_status nnfw_set_available_backends(nnfw_session *self, const char *backends) {
    REQUIRE(self, LOADED, backends);
    return keep(&self->backends, backends);
}

nnfw_status nnfw_set_backends_per_operation(nnfw_session *self, const char *pins) {
    REQUIRE(self, LOADED, pins);
    char *all;
    if (asprintf(&all, "%s;%s", self->pins ? self->pins : "", pins) < 0)
        return FAIL_NO_MEMORY();
    free(self->pins);
    self->pins = all;
    return NNFW_OK;
}

nnfw_status nnfw_set_workspace(nnfw_session *self, const char *folder) {
    REQUIRE(self, EMPTY | LOADED, folder);
    return keep(&self->workspace, folder);
}

nnfw_status nnfw_set_config(nnfw_session *self, const char *key, const char *value) {
    REQUIRE(self, LOADED, key && value);
    bool is_lacking = !strcmp(key, "GRAPH_DOT_DUMP") || !strcmp(key, "USE_SCHEDULER") ||
                      !strcmp(key, "PROFILING_MODE");
    long number = strtol(value, NULL, 10);
    if (!strcmp(key, "OP_BACKEND_ALLOPS"))
        return keep(&self->backend_for_all, value);
    if (!strcmp(key, "NUM_THREADS") && number >= -1 && number <= FERRY_MAX_THREADS)
        self->threads = (int32_t)number;
    else if (!strcmp(key, "ONERT_LOG_ENABLE") || !strcmp(key, "ENABLE_LOG"))
        self->logs = number != 0;
    else if (!(is_lacking && number == 0) &&
             (strcmp(key, "EXECUTOR") != 0 || strcmp(value, "Linear") != 0))
        return FAIL(NNFW_ERROR, "the setting %.100s=%.100s is not supported", key, value);
    return NNFW_OK;
}
NNFW_CXX_NAME(nnfw_set_config, "_Z15nnfw_set_configP12nnfw_sessionPKcS2_");

nnfw_status nnfw_get_config(nnfw_session *self, const char *key, char *value, size_t bytes) {
    REQUIRE(self, LOADED, key && value);
    const char *backends = variable("FERRY_BACKENDS");
    backends = backends ? backends : self->backends ? self->backends : variable("BACKENDS");
    const char *found = !strcmp(key, "EXECUTOR")   ? "Linear"
                        : !strcmp(key, "BACKENDS") ? (backends ? backends : "")
                                                   : NULL;
    if (!found || strlen(found) >= bytes)
        return FAIL(NNFW_ERROR, "the setting %.100s is unknown, or longer than its buffer", key);
    memcpy(value, found, strlen(found) + 1);
    return NNFW_OK;
}
NNFW_CXX_NAME(nnfw_get_config, "_Z15nnfw_get_configP12nnfw_sessionPKcPc" MANGLED_SIZE_T);

nnfw_status nnfw_set_prepare_config(nnfw_session *self, int key, const char *value) {
    (void)value; /* as in onert */
    REQUIRE(self, LOADED, true);
    if (key != NNFW_PREPARE_OWN_OUTPUTS)
        return FAIL(NNFW_ERROR, "prepare setting %d is not supported; to profile, set FERRY_TRACE",
                    key);
    self->gives_outputs = true;
    return NNFW_OK;
}

/* Nothing that these two turn off can have been turned on. */
nnfw_status nnfw_reset_prepare_config(nnfw_session *self) {
    REQUIRE(self, LOADED, true);
    return NNFW_OK;
}

nnfw_status nnfw_reset_execute_config(nnfw_session *self) {
    REQUIRE(self, PREPARED | HAS_RUN, true);
    return NNFW_OK;
}

static bool is_listed(const char *name, const char *list) {
    for (size_t length; *(list += strspn(list, SEPARATORS)); list += length) {
        length = strcspn(list, SEPARATORS);
        if (length == strlen(name) && strncasecmp(list, name, length) == 0)
            return true;
    }
    return false;
}

typedef struct search {
    const char *name;
    bool is_found;
} search;

static void compare(void *user, const ferry_backend_report *backend) {
    search *wanted = user;
    wanted->is_found |=
        is_listed(wanted->name, backend->name) || is_listed(wanted->name, backend->aliases);
}

/* onert skips a backend that it lacks, where Ferry would refuse the list. Looking for one opens
 * every device, so the usual names are spared that. onert's `train` computes on the processor. */
static const char *backend_for(const char *name) {
    search wanted = {name};
    if (is_listed(name, "cpu;train;ruy;xnnpack;acl_neon;ggml;bcq"))
        return "cpu";
    if (!is_listed(name, "builtin") &&
        ferry_list_backends(NULL, compare, &wanted, NULL) == FERRY_OK && !wanted.is_found)
        return "";
    return name;
}

static nnfw_status translate_backends(const char *given, char **list) {
    char *names = strdup(given), *rest = NULL;
    size_t used = 0, room = strlen(given) + 2; /* no name grows */
    *list = names ? calloc(room, 1) : NULL;
    for (char *at = names, *name; *list && (name = strtok_r(at, SEPARATORS, &rest)); at = NULL)
        used += (size_t)snprintf(*list + used, room - used, "%s;", backend_for(name));
    free(names);
    if (!*list)
        return FAIL_NO_MEMORY();
    return strspn(*list, ";") < used
               ? NNFW_OK
               : FAIL(NNFW_ERROR, "there is none of the backends \"%.200s\"", given);
}

typedef struct texts {
    char *backends, *pins, *trace_file;
} texts;

/* The app has never heard of Ferry's variables, so they win over its calls. */
static nnfw_status write_texts(const nnfw_session *self, texts *to) {
    const char *all =
        self->backend_for_all && *self->backend_for_all ? self->backend_for_all : NULL;
    const char *folder = self->workspace ? self->workspace : variable("WORKSPACE_DIR");
    char *text;
    if (self->backends && !variable("FERRY_BACKENDS"))
        NNFW_TRY(translate_backends(self->backends, &to->backends));
    if ((all || self->pins) && !variable("FERRY_OP_BACKEND")) {
        if (asprintf(&text, "%s%s%s", all ? "all=" : "", all ? all : "",
                     self->pins ? self->pins : "") < 0)
            return FAIL_NO_MEMORY();
        to->pins = text;
    }
    if (is_on(variable("TRACING_MODE")) && !variable("FERRY_TRACE")) {
        if (asprintf(&text, "%s/trace.chrome.json", folder ? folder : ".") < 0)
            return FAIL_NO_MEMORY();
        to->trace_file = text;
    }
    return NNFW_OK;
}

static nnfw_status create(nnfw_session *self, const texts *text, const ferry_training *training) {
    bool logs = self->logs || is_on(variable("ONERT_LOG_ENABLE")) || is_on(variable("ENABLE_LOG"));
    ferry_options options =
        FERRY_OPTIONS(.backends = text->backends, .op_backend = text->pins,
                      .trace_file = text->trace_file, .custom_operators = self->custom_operators);
    options.threads = variable("FERRY_THREADS") ? 0 : self->threads;
    if (logs && !variable("FERRY_LOG"))
        options.log_level = FERRY_LOG_INFO;
    ferry_error error;
    return pass_on(training ? ferry_session_create_for_training(self->model, &options, training,
                                                                &self->session, &error)
                            : ferry_session_create(self->model, &options, &self->session, &error),
                   &error);
}

nnfw_status open_session(nnfw_session *self, const ferry_training *training) {
    texts text = {0};
    nnfw_status status = write_texts(self, &text);
    if (status == NNFW_OK)
        status = create(self, &text, training);
    free(text.backends);
    free(text.pins);
    free(text.trace_file);
    for (int32_t i = 0; status == NNFW_OK && training && i < self->graph->input_count; i++)
        self->inputs[i].declared.shape.dims[0] = training->batch;
    if (status == NNFW_OK)
        status = apply_shapes(self);
    if (status != NNFW_OK) {
        ferry_session_destroy(self->session);
        self->session = NULL;
    }
    return status;
}
