/* Recovers PyTorch's names for layers from the names that litert-torch gives their outputs:
 *
 *     pkg.Wrapper/lib.Model_model/lib.DecoderLayer_0/lib.MLP_mlp/torch.nn.Linear_up_proj;
 *
 * Each step is a class and the attribute that holds it. A name lists several such paths where the
 * converter merged operators, those of neighbouring layers among them, so a layer gets the one that
 * no other layer can have. A norm among the paths, or any other module behind the last layer's, was
 * folded into the filter, unless it is the fused activation. */
#include "adapter/sites.h"

#include "base/error.h"
#include "base/text.h"

#include <string.h>

#define FOLDED_SUFFIX ".folded"

enum { MOST_STEPS = 24, MOST_PATHS = 16 };

typedef struct path_step {
    span package, class_name, attribute;
} path_step;

typedef struct module_path {
    const char *name, *pattern;
} module_path;

typedef struct candidates {
    module_path paths[MOST_PATHS];
    int32_t count;
    bool is_folded;
} candidates;

static bool holds(span text, const char *word) {
    return memmem(text.start, text.length, word, strlen(word));
}

static bool are_equal(span a, span b) {
    return a.length == b.length && memcmp(a.start, b.start, a.length) == 0;
}

static bool read_step(span text, path_step *step) {
    const char *dot = memrchr(text.start, '.', text.length);
    span rest;
    if (!dot || !span_split(text, ".", &step->package, &rest))
        return false;
    span last = {dot + 1, text.length - (size_t)(dot + 1 - text.start)};
    if (!span_split(last, "_", &step->class_name, &step->attribute))
        *step = (path_step){step->package, last, {""}};
    return true;
}

/* A ModuleList leaves no step, so its name follows transformers' habits. */
static const char *likely_list(const path_step *item) {
    if (!holds(item->class_name, "Layer"))
        return "blocks";
    bool is_plural = holds(item->class_name, "coderLayer") || holds(item[-1].class_name, "Model");
    return is_plural ? "layers" : "layer";
}

static bool is_number(span text) {
    return span_to_integer(text, &(int32_t){0});
}

static bool lies_in_list(const path_step *step) {
    return is_number(step->attribute) && !holds(step[-1].class_name, "Sequential");
}

static const char *join_steps(const path_step *steps, int32_t count, bool guesses, pool *memory) {
    ferry_error text = {0};
    int32_t root = 0;
    /* The model is the first step from the library that its layers come from. */
    while (root + 2 < count && !are_equal(steps[root].package, steps[root + 1].package) &&
           !span_is(steps[root + 1].package, "torch"))
        root++;
    for (int32_t i = root + 1; i < count; i++) {
        if (lies_in_list(&steps[i]))
            error_append(&text, ".%s", guesses ? likely_list(&steps[i]) : "*");
        error_append(&text, ".%.*s", SPAN_ARGUMENTS(steps[i].attribute));
    }
    return pool_format(memory, "%s", text.message + 1);
}

static int32_t read_steps(span path, path_step *steps) {
    int32_t count = 0;
    for (span text; span_next(&path, "/", &text); count++)
        if (count == MOST_STEPS || !read_step(text, &steps[count]) ||
            (count > 0 && !steps[count].attribute.length))
            return 0;
    return count;
}

static bool is_layer_class(span name) {
    static const char *const classes[] = {"Linear", "Conv1d", "Conv2d", "ConvTranspose2d"};
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (span_is(name, classes[i]))
            return true;
    return false;
}

static bool list_candidates(const char *name, bool has_activation, pool *memory,
                            candidates *found) {
    span rest = span_of(name);
    int32_t behind = 0;
    for (span path; span_next(&rest, ";", &path);) {
        path_step steps[MOST_STEPS];
        int32_t count = read_steps(path, steps);
        span kind = count > 0 ? steps[count - 1].class_name : span_of("");
        bool is_layer = count > 1 && is_layer_class(kind);
        behind = is_layer ? 0 : behind + (count > 0);
        found->is_folded |= holds(kind, "Norm");
        if (!is_layer)
            continue;
        if (found->count == MOST_PATHS) {
            found->count = 0;
            return true;
        }
        module_path made = {join_steps(steps, count, true, memory),
                            join_steps(steps, count, false, memory)};
        if (!made.name || !made.pattern)
            return false;
        bool is_new = true;
        for (int32_t i = 0; i < found->count; i++)
            is_new &= strcmp(found->paths[i].name, made.name) != 0;
        if (is_new)
            found->paths[found->count++] = made;
    }
    found->is_folded |= behind > has_activation;
    return true;
}

static void strike_out(candidates *from, const char *name) {
    for (int32_t i = from->count; i-- > 0;)
        if (strcmp(from->paths[i].name, name) == 0)
            from->paths[i] = from->paths[--from->count];
}

/* Gives site `index` its only candidate, unless that is the only one of another site too. */
static void settle(site_list *sites, candidates *all, int32_t index) {
    const module_path path = all[index].paths[0];
    int32_t claims = 0;
    for (int32_t i = 0; i < sites->count; i++) {
        claims += all[i].count == 1 && strcmp(all[i].paths[0].name, path.name) == 0;
        strike_out(&all[i], path.name);
    }
    if (claims == 1) {
        sites->items[index].name = path.name;
        sites->items[index].pattern = path.pattern;
        sites->items[index].is_module = !all[index].is_folded;
    }
}

static void settle_all(site_list *sites, candidates *all) {
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (int32_t i = 0; i < sites->count; i++)
            if (all[i].count == 1) {
                settle(sites, all, i);
                has_changed = true;
            }
    }
}

bool sites_name(site_list *sites, pool *memory) {
    candidates *all = POOL_NEW(memory, candidates, sites->count);
    bool ok = all;
    for (int32_t i = 0; ok && i < sites->count; i++) {
        /* A model's output has a name of its own, and then only the filter's can tell. */
        const adapter_site *site = &sites->items[i];
        ok =
            list_candidates(strchr(site->output_name, '/') ? site->output_name : site->filter->name,
                            site->has_activation, memory, &all[i]);
    }
    if (ok)
        settle_all(sites, all);
    for (int32_t i = 0; ok && i < sites->count; i++) {
        adapter_site *site = &sites->items[i];
        if (!site->name)
            ok = (site->name = site->pattern = pool_format(memory, "layer_%d", i));
        else if (!site->is_module)
            ok = (site->name = pool_format(memory, "%s" FOLDED_SUFFIX, site->name)) &&
                 (site->pattern = pool_format(memory, "%s" FOLDED_SUFFIX, site->pattern));
    }
    return ok;
}

static span take_last_part(span *text) {
    const char *dot = memrchr(text->start, '.', text->length);
    size_t before = dot ? (size_t)(dot - text->start) : 0, skipped = dot ? before + 1 : 0;
    span last = {text->start + skipped, text->length - skipped};
    text->length = before;
    return last;
}

enum { NO_MATCH, MATCH_AT_END, WHOLE_MATCH };

/* PEFT may have started from a module inside the converted one, or around it. */
static int match(span wanted, const char *module) {
    span given = {module, strlen(module)};
    if (!given.length)
        return NO_MATCH;
    while (wanted.length && given.length) {
        span part = take_last_part(&wanted), other = take_last_part(&given);
        if (!span_is(part, "*") && !are_equal(part, other))
            return NO_MATCH;
    }
    return wanted.length || given.length ? MATCH_AT_END : WHOLE_MATCH;
}

ferry_status site_of_module(const site_list *sites, const char *module, int32_t *site,
                            ferry_error *error) {
    int best = MATCH_AT_END, count = 0;
    for (int32_t i = 0; i < sites->count; i++) {
        int found = match(span_of(sites->items[i].pattern), module);
        if (found < best)
            continue;
        count = found > best ? 1 : count + 1;
        best = found;
        *site = i;
    }
    if (count == 1)
        return FERRY_OK;
    if (count > 1)
        return FAIL(error, FERRY_BAD_DATA, "\"%.200s\" could be any of %d layers of the model",
                    module, count);
    for (int32_t i = 0; i < sites->count; i++) {
        span unfolded = span_of(sites->items[i].pattern);
        take_last_part(&unfolded);
        if (!sites->items[i].is_module && unfolded.length && match(unfolded, module))
            return FAIL(error, FERRY_UNSUPPORTED,
                        "the converter folded a factor or a norm into the weights of \"%.200s\", "
                        "and the file does not keep it; merge the adapter before converting",
                        module);
    }
    error_write(error, FERRY_BAD_DATA, "the model has no layer \"%.200s\"", module);
    if (error && sites->count)
        error_append(error, "; its first is \"%.200s\"", sites->items[0].name);
    return FERRY_BAD_DATA;
}
