#include "format/manifest.h"

#include "base/error.h"
#include "base/text.h"

#include <string.h>

static span without_byte_order_mark(file_piece text) {
    size_t mark = text.bytes >= 3 && memcmp(text.data, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    return (span){(const char *)text.data + mark, text.bytes - mark};
}

static ferry_status require_plain_text(span text, ferry_error *error) {
    if (memchr(text.start, '\0', text.length))
        return FAIL(error, FERRY_BAD_MODEL, "this is not plain text; save the file as UTF-8");
    return FERRY_OK;
}

ferry_status config_parse(ferry_model *model, file_piece text, ferry_error *error) {
    span rest = without_byte_order_mark(text);
    FERRY_TRY(require_plain_text(rest, error));
    LIST(model_setting)
    settings = {(model_setting *)model->settings, model->setting_count, model->setting_count};
    for (span line; span_next(&rest, "\r\n", &line);) {
        span key, value, comment;
        if (span_split(line, "#", &key, &comment))
            line = key;
        if (line.length == 0)
            continue;
        bool has_value = span_split(line, "=", &key, &value) && key.length > 0;
        key = has_value ? key : line;
        model_setting setting = {pool_text(&model->memory, key.start, key.length),
                                 has_value ? pool_text(&model->memory, value.start, value.length)
                                           : NULL};
        if (!setting.key || (has_value && !setting.value) ||
            !LIST_PUSH(&model->memory, settings, setting))
            return FAIL_NO_MEMORY(error);
    }
    model->settings = settings.items;
    model->setting_count = settings.count;
    return FERRY_OK;
}

ferry_status config_note_missing(ferry_model *model, const char *name, ferry_error *error) {
    LIST(model_setting)
    settings = {(model_setting *)model->settings, model->setting_count, model->setting_count};
    if (!LIST_PUSH(&model->memory, settings, (model_setting){"", name}))
        return FAIL_NO_MEMORY(error);
    model->settings = settings.items;
    model->setting_count = settings.count;
    return FERRY_OK;
}

#if FERRY_HAS_JANSSON
#include <jansson.h>

typedef struct parser {
    pool *memory;
    ferry_error *error;
} parser;

/* An absent or null list is an empty one. */
static ferry_status find_list(parser p, const json_t *object, const char *key,
                              const json_t **list) {
    *list = json_object_get(object, key);
    if (*list && !json_is_array(*list) && !json_is_null(*list))
        return FAIL(p.error, FERRY_BAD_MODEL, "\"%s\" must be a list", key);
    if (json_array_size(*list) > MANIFEST_MOST_ITEMS)
        return FAIL(p.error, FERRY_OVER_LIMIT, "\"%s\" passes the limit of %d items", key,
                    MANIFEST_MOST_ITEMS);
    return FERRY_OK;
}

static ferry_status parse_names(parser p, const json_t *root, const char *key, name_list *names) {
    const json_t *list = NULL;
    FERRY_TRY(find_list(p, root, key, &list));
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name = json_string_value(json_array_get(list, i));
        if (!name)
            return FAIL(p.error, FERRY_BAD_MODEL, "\"%s\" must list strings", key);
        name = pool_text(p.memory, name, strlen(name));
        if (!name || !LIST_PUSH(p.memory, *names, name))
            return FAIL_NO_MEMORY(p.error);
    }
    return FERRY_OK;
}

static ferry_status parse_port(parser p, const json_t *item, const char *key, package_port *port) {
    span text = span_of(json_string_value(item));
    span model, rest, subgraph, position;
    if (span_split(text, ":", &model, &rest) && span_split(rest, ":", &subgraph, &position) &&
        span_to_integer(model, &port->model) && span_to_integer(subgraph, &port->subgraph) &&
        span_to_integer(position, &port->position))
        return FERRY_OK;
    return FAIL(p.error, FERRY_BAD_MODEL,
                "\"%s\" has \"%.*s\" where it needs model:subgraph:position", key,
                SPAN_ARGUMENTS(text));
}

static ferry_status parse_ports(parser p, const json_t *object, const char *key, port_list *ports) {
    const json_t *list = NULL;
    FERRY_TRY(find_list(p, object, key, &list));
    for (size_t i = 0; i < json_array_size(list); i++) {
        package_port port;
        FERRY_TRY(parse_port(p, json_array_get(list, i), key, &port));
        if (!LIST_PUSH(p.memory, *ports, port))
            return FAIL_NO_MEMORY(p.error);
    }
    return FERRY_OK;
}

static ferry_status parse_links(parser p, const json_t *root, package_manifest *manifest) {
    const json_t *list = NULL;
    FERRY_TRY(find_list(p, root, "model-connect", &list));
    for (size_t i = 0; i < json_array_size(list); i++) {
        package_port from;
        port_list to = {0};
        FERRY_TRY(parse_port(p, json_object_get(json_array_get(list, i), "from"), "from", &from));
        FERRY_TRY(parse_ports(p, json_array_get(list, i), "to", &to));
        if (manifest->links.count + to.count > MANIFEST_MOST_ITEMS)
            return FAIL(p.error, FERRY_OVER_LIMIT, "it passes the limit of %d connections",
                        MANIFEST_MOST_ITEMS);
        for (int32_t k = 0; k < to.count; k++)
            if (!LIST_PUSH(p.memory, manifest->links, (package_link){from, to.items[k]}))
                return FAIL_NO_MEMORY(p.error);
    }
    return FERRY_OK;
}

static ferry_status parse_root(parser p, const json_t *root, package_manifest *manifest) {
    const json_t *version = json_object_get(root, "major-version");
    int32_t major = json_is_number(version) ? (json_number_value(version) <= 1 ? 1 : 2) : 1;
    if (json_is_string(version) && !span_to_integer(span_of(json_string_value(version)), &major))
        return FAIL(p.error, FERRY_BAD_MODEL, "\"major-version\" is not a number");
    if (major > 1)
        return FAIL(p.error, FERRY_UNSUPPORTED, "Ferry reads only \"major-version\" 1");
    FERRY_TRY(parse_names(p, root, "models", &manifest->models));
    if (manifest->models.count == 0)
        return FAIL(p.error, FERRY_BAD_MODEL, "it lists no \"models\"");
    FERRY_TRY(parse_names(p, root, "configs", &manifest->configs));
    FERRY_TRY(parse_ports(p, root, "pkg-inputs", &manifest->inputs));
    FERRY_TRY(parse_ports(p, root, "pkg-outputs", &manifest->outputs));
    FERRY_TRY(parse_links(p, root, manifest));

    name_list types = {0};
    FERRY_TRY(parse_names(p, root, "model-types", &types));
    for (int32_t i = 0; i < types.count && (i == 0 || manifest->links.count > 0); i++)
        if (!span_is(span_of(types.items[i]), "tflite") &&
            !span_is(span_of(types.items[i]), "circle"))
            return FAIL(p.error, FERRY_UNSUPPORTED,
                        "model %d has the type \"%.100s\", and Ferry reads tflite and circle", i,
                        types.items[i]);
    return FERRY_OK;
}

/* The length of the comment that starts here; 0 if none does, or if it never ends. */
static size_t comment_length(const char *at) {
    if (at[0] == '/' && at[1] == '/')
        return strcspn(at, "\r\n");
    const char *end = at[0] == '/' && at[1] == '*' ? strstr(at + 2, "*/") : NULL;
    return end ? (size_t)(end + 2 - at) : 0;
}

/* onert's JSON may have comments and trailing commas, and jansson's may not. They become spaces, so
 * that lines keep their numbers. */
static void blank_extensions(char *at) {
    char *comma = NULL; /* one that follows a value, with only blanks since */
    char previous = '[';
    while (*at) {
        size_t length = comment_length(at);
        if (*at == '/' && length == 0)
            return; /* jansson says what is wrong with it */
        for (; length > 0; length--, at++)
            *at = *at == '\n' ? '\n' : ' ';
        if (!*at || *at == '/')
            continue;
        if (!strchr(" \t\r\n", *at)) {
            if (comma && (*at == ']' || *at == '}'))
                *comma = ' ';
            comma = *at == ',' && !strchr("[{,:", previous) ? at : NULL;
            previous = *at;
        }
        if (*at == '"')
            for (at++; *at && *at != '"'; at++)
                at += at[0] == '\\' && at[1];
        at += *at != '\0';
    }
}

ferry_status manifest_parse(pool *memory, file_piece text, package_manifest *manifest,
                            ferry_error *error) {
    *manifest = (package_manifest){0};
    span json = without_byte_order_mark(text);
    FERRY_TRY(require_plain_text(json, error));
    char *plain = (char *)pool_text(memory, json.start, json.length);
    if (!plain)
        return FAIL_NO_MEMORY(error);
    blank_extensions(plain);
    json_error_t cause;
    /* As in onert, the last of equal keys counts, and what follows the object does not. */
    json_t *root = json_loadb(plain, json.length, JSON_DISABLE_EOF_CHECK, &cause);
    if (!root)
        return FAIL(error, FERRY_BAD_MODEL, "line %d is not valid JSON: %s", cause.line,
                    cause.text);
    ferry_status status = parse_root((parser){memory, error}, root, manifest);
    json_decref(root);
    return status;
}
#else
ferry_status manifest_parse(pool *memory, file_piece text, package_manifest *manifest,
                            ferry_error *error) {
    (void)memory, (void)text, (void)manifest;
    return FAIL(error, FERRY_UNSUPPORTED,
                "Ferry was built without jansson: open the package's model by itself");
}
#endif
