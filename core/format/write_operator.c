#include "format/options.h"
#include "format/reader.h"
#include "format/writer.h"

#include <string.h>

static int32_t code_version(flat_table code) {
    return flat_field(code, CODE_VERSION, sizeof(int32_t)) ? flat_int32(code, CODE_VERSION) : 1;
}

void codes_begin(writer *w) {
    flat_vector codes = flat_tables(w->root, MODEL_CODES);
    for (int32_t i = 0; i < codes.count; i++) {
        flat_table code = flat_element_table(codes, i);
        WRITER_PUSH(w, w->codes,
                    code.position ? writer_kept(w, code.position)
                                  : flat_write_table(w->out, &(flat_fields){0}));
        WRITER_PUSH(w, w->code_keys,
                    (written_code){code_read(code, w->as_circle), flat_text(code, CODE_CUSTOM_NAME),
                                   code_version(code)});
    }
}

static uint32_t find_code(writer *w, written_code wanted) {
    for (int32_t i = 0; i < w->code_keys.count; i++) {
        const written_code *code = &w->code_keys.items[i];
        if (code->type == wanted.type && code->version == wanted.version &&
            strcmp(code->custom_name, wanted.custom_name) == 0)
            return (uint32_t)i;
    }
    flat_fields fields = {0};
    int32_t type = wanted.type;
    flat_set(&fields, CODE_BYTE, 1, (uint8_t)(type < CODE_PLACEHOLDER ? type : CODE_PLACEHOLDER));
    flat_set(&fields, CODE_WIDE, sizeof type, (uint32_t)type);
    flat_set(&fields, CODE_VERSION, sizeof(int32_t), (uint32_t)wanted.version);
    if (wanted.type == FERRY_OP_CUSTOM)
        flat_set_ref(&fields, CODE_CUSTOM_NAME, flat_write_text(w->out, wanted.custom_name));
    WRITER_PUSH(w, w->codes, flat_write_table(w->out, &fields));
    WRITER_PUSH(w, w->code_keys, wanted);
    return (uint32_t)w->codes.count - 1;
}

/* The one in the model's file, or else the oldest that LiteRT runs. */
static int32_t version_of(writer *w, const model_operator *op) {
    if (!op->origin.table)
        return op->op.type == FERRY_OP_BROADCAST_TO ? 2 : 1;
    int32_t index = flat_int32(flat_table_at(&w->file, op->origin.table), OPERATOR_CODE_INDEX);
    return code_version(flat_element_table(flat_tables(flat_root(&w->file), MODEL_CODES), index));
}

static flat_ref write_long_dims(writer *w, const ferry_shape *list) {
    int64_t values[FERRY_MAX_RANK] = {0};
    for (int32_t i = 0; i < list->rank; i++)
        values[i] = list->dims[i];
    return flat_write_vector(w->out, values, (size_t)list->rank, sizeof *values);
}

static flat_ref write_pairs(writer *w, const ferry_params *params) {
    const ferry_shape *low = &params->low_padding, *high = &params->high_padding;
    int64_t pairs[FERRY_MAX_RANK][2] = {0};
    int32_t rank = low->rank > high->rank ? low->rank : high->rank;
    for (int32_t i = 0; i < rank; i++) {
        pairs[i][0] = i < low->rank ? low->dims[i] : 0;
        pairs[i][1] = i < high->rank ? high->dims[i] : 0;
    }
    return flat_write_vector(w->out, pairs, 2 * (size_t)rank, sizeof(int64_t));
}

static flat_ref write_options(writer *w, const option_table *layout, const ferry_operator *op) {
    const ferry_params *params = &op->params;
    flat_fields fields = {0};
    for (int32_t slot = 0; slot < MOST_OPTIONS; slot++) {
        const option_field *field = &layout->fields[slot];
        uint64_t wide = 0;
        if (field->kind == OPTION_LIST)
            flat_set_ref(&fields, slot,
                         flat_write_vector(w->out, op->custom_options,
                                           op->custom_option_bytes / sizeof(int32_t),
                                           sizeof(int32_t)));
        else if (field->kind == OPTION_PAIRS)
            flat_set_ref(&fields, slot, write_pairs(w, params));
        else if (field->kind == OPTION_WIDE)
            flat_set(&fields, slot, sizeof wide,
                     *(uint64_t *)memcpy(&wide, (const char *)params + field->offset, sizeof wide));
        else if (field->kind == OPTION_DIMS)
            flat_set_ref(&fields, slot,
                         flat_write_vector(w->out, params->dims.dims, (size_t)params->dims.rank,
                                           sizeof(int32_t)));
        else if (field->kind == OPTION_LONG_DIMS)
            flat_set_ref(&fields, slot, write_long_dims(w, option_list(field, params)));
        else if (field->kind == OPTION_LONG)
            flat_set(&fields, slot, sizeof(int64_t),
                     (uint64_t)(int64_t)(int32_t)option_value(field, params));
        else if (field->kind != OPTION_SKIPPED && field->kind != OPTION_ZERO)
            flat_set(&fields, slot,
                     field->kind == OPTION_FLAG || field->kind == OPTION_TRUE ||
                             field->kind == OPTION_ENUM
                         ? 1
                         : sizeof(int32_t),
                     option_value(field, params));
    }
    return flat_write_table(w->out, &fields);
}

static flat_ref write_composite(writer *w, const ferry_operator *op) {
    flat_fields fields = {0};
    flat_set_ref(&fields, COMPOSITE_NAME,
                 flat_write_text(w->out, op->custom_name ? op->custom_name : ""));
    flat_set(&fields, COMPOSITE_SUBGRAPH, sizeof(int32_t), (uint32_t)op->params.subgraphs[0]);
    flat_set_ref(&fields, COMPOSITE_ATTRIBUTES,
                 flat_write_vector(w->out, op->custom_options, op->custom_option_bytes, 1));
    flat_set(&fields, COMPOSITE_VERSION, sizeof(int32_t), (uint32_t)op->params.mode);
    return flat_write_table(w->out, &fields);
}

static flat_ref write_handle(writer *w, const ferry_operator *op) {
    flat_fields fields = {0};
    const char *container =
        op->custom_option_bytes
            ? pool_text(&w->memory, (const char *)op->custom_options, op->custom_option_bytes)
            : "";
    if (!writer_had_memory(w, container))
        return 0;
    flat_set_ref(&fields, HANDLE_CONTAINER, flat_write_text(w->out, container));
    flat_set_ref(&fields, HANDLE_SHARED_NAME,
                 flat_write_text(w->out, op->custom_name ? op->custom_name : ""));
    return flat_write_table(w->out, &fields);
}

static void set_ids(writer *w, flat_fields *fields, int32_t slot, const int32_t *ids,
                    int32_t count) {
    flat_set_ref(fields, slot, flat_write_vector(w->out, ids, (size_t)count, sizeof *ids));
}

flat_ref operator_write(writer *w, const model_operator *source) {
    flat_table original = writer_original(w, source->origin);
    if (original.position && !source->origin.edited)
        return writer_kept(w, original.position);

    ferry_operator op = source->op;
    int32_t mediapipe_inputs[3];
    int32_t mediapipe_options[] = {
        op.params.padding == FERRY_PADDING_SAME ? MEDIAPIPE_PADDING_SAME : MEDIAPIPE_PADDING_VALID,
        op.params.stride_w, op.params.stride_h};
    if (op.type == FERRY_OP_TRANSPOSE_CONV && op.input_count > 2 &&
        op.inputs[0] == FERRY_NO_TENSOR) {
        memcpy(mediapipe_inputs,
               (int32_t[]){op.inputs[2], op.inputs[1], ferry_operator_input(&op, 3)},
               sizeof mediapipe_inputs);
        op.type = FERRY_OP_CUSTOM;
        op.custom_name = TRANSPOSE_CONV_BIAS_NAME;
        op.inputs = mediapipe_inputs;
        op.input_count = COUNT_OF(mediapipe_inputs);
        op.custom_options = (const uint8_t *)mediapipe_options;
        op.custom_option_bytes = sizeof mediapipe_options;
    }

    flat_fields fields = writer_kept_fields(w, original, "4oo1oo1oo881o4");
    set_ids(w, &fields, OPERATOR_INPUTS, op.inputs, op.input_count);
    set_ids(w, &fields, OPERATOR_OUTPUTS, op.outputs, op.output_count);
    if (op.intermediate_count)
        set_ids(w, &fields, OPERATOR_INTERMEDIATES, op.intermediates, op.intermediate_count);
    if (op.type == FERRY_OP_CUSTOM) {
        flat_set_ref(&fields, OPERATOR_CUSTOM_OPTIONS,
                     writer_bytes(w, op.custom_options, op.custom_option_bytes));
        flat_set_ref(&fields, OPERATOR_LARGE_OPTIONS_OFFSET, 0);
        flat_set_ref(&fields, OPERATOR_LARGE_OPTIONS_SIZE, 0);
    }
    if (original.position)
        return flat_write_table(w->out, &fields);

    written_code code = {op.type, op.type == FERRY_OP_CUSTOM ? op.custom_name : "",
                         version_of(w, source)};
    flat_set(&fields, OPERATOR_CODE_INDEX, sizeof(uint32_t), find_code(w, code));
    const option_table *layout = option_table_find(op.type);
    if (layout) {
        flat_set(&fields, layout->is_second ? OPERATOR_SECOND_OPTIONS_TYPE : OPERATOR_OPTIONS_TYPE,
                 1, layout->tag);
        flat_set_ref(&fields, layout->is_second ? OPERATOR_SECOND_OPTIONS : OPERATOR_OPTIONS,
                     write_options(w, layout, &op));
    } else if (op.type == FERRY_OP_VAR_HANDLE) {
        flat_set(&fields, OPERATOR_OPTIONS_TYPE, 1, HANDLE_OPTIONS_TAG);
        flat_set_ref(&fields, OPERATOR_OPTIONS, write_handle(w, &op));
    } else if (op.type == FERRY_OP_STABLEHLO_COMPOSITE) {
        flat_set(&fields, OPERATOR_SECOND_OPTIONS_TYPE, 1, COMPOSITE_OPTIONS_TAG);
        flat_set_ref(&fields, OPERATOR_SECOND_OPTIONS, write_composite(w, &op));
    }
    return flat_write_table(w->out, &fields);
}
