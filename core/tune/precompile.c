/* Compiles a model's partitions ahead of time, into metadata entries. */
#include "ferry/tune.h"

#include "base/error.h"
#include "builder/builder.h"
#include "exec/session.h"

#include <string.h>

/* A report plans the bodies and the later stages too. */
static ferry_status plan_all(ferry_session *session, const ferry_shape *shapes,
                             ferry_error *error) {
    const ferry_plan_report *report = NULL;
    ferry_error cause;
    ferry_status status = ferry_session_report(session, &report, &cause);
    /* The lengths that a file gives its open axes need not work. */
    if (!shapes || (status != FERRY_OK && status != FERRY_BAD_MODEL))
        return error_pass(status, &cause, error);
    for (int32_t i = 0; i < ferry_session_input_count(session); i++)
        FERRY_TRY(ferry_session_resize_input(session, i, shapes[i], error));
    return ferry_session_report(session, &report, error);
}

static bool has_entry(const ferry_builder *builder, const ferry_metadata *wanted) {
    for (int32_t i = builder->metadata.count; i-- > 0;) {
        const ferry_metadata *known = builder->metadata.items[i];
        if (strcmp(known->name, wanted->name) == 0)
            return known->bytes == wanted->bytes &&
                   memcmp(known->data, wanted->data, wanted->bytes) == 0;
    }
    return false;
}

static ferry_status add_entries(const ferry_model *model, const compiled_forms *forms,
                                ferry_model **compiled, ferry_error *error) {
    ferry_builder *builder = builder_edit(model);
    for (int32_t i = 0; builder_ok(builder) && i < forms->entries.count; i++) {
        const ferry_metadata *entry = forms->entries.items[i];
        if (!has_entry(builder, entry))
            ferry_builder_metadata(builder, entry->name, entry->data, entry->bytes);
    }
    return ferry_builder_finish(builder, compiled, error);
}

ferry_status ferry_model_compile(const ferry_model *model, const ferry_options *options,
                                 const ferry_shape *shapes, ferry_model **compiled,
                                 ferry_error *error) {
    if (!compiled)
        return FAIL(error, FERRY_BAD_ARGUMENT, "there is nowhere to put the model");
    *compiled = NULL;
    ferry_session *session = NULL;
    compiled_forms forms = {0};
    ferry_status status = session_open(model, options, NULL, &session, error);
    if (status == FERRY_OK) {
        forms.memory.allocator = model->memory.allocator;
        session->executor.program.collected = &forms;
        status = plan_all(session, shapes, error);
    }
    ferry_session_destroy(session);
    if (status == FERRY_OK)
        status = add_entries(model, &forms, compiled, error);
    pool_release(&forms.memory);
    return status;
}
