/* TFLITE_METADATA for a model whose notes were edited. Like a model's file, the old entry is kept
 * as the end of the new one, so that all else that it says survives. */
#include "format/archive.h"
#include "format/metadata.h"
#include "format/metadata_schema.h"
#include "format/writer.h"

#include <string.h>

/* Of the files and process units that an entry lists. One with more is taken for damaged. */
enum { MOST_LISTED = 4096 };

typedef struct notes_writer {
    writer flat; /* of the entry */
    const ferry_model *model;
    writer *outer;
    archive zip;
    name_list stale, current; /* the attached files that the old entry names */
    int32_t listed;
} notes_writer;

static flat_table element_or_absent(flat_vector tables, int32_t index) {
    return index < tables.count ? flat_element_table(tables, index) : (flat_table){tables.buffer};
}

static flat_vector old_ports(flat_table graph, port_side side) {
    return flat_tables(graph, side == SIDE_INPUT ? GRAPH_NOTES_INPUTS : GRAPH_NOTES_OUTPUTS);
}

static int32_t port_count(const ferry_graph *graph, port_side side) {
    return side == SIDE_INPUT ? graph->input_count : graph->output_count;
}

/* `subgraph` is -1 for any. */
static bool has_new_classes(const ferry_model *model, int32_t subgraph) {
    for (const port_note *note = model->notes; note; note = note->next)
        if (note->edited && note->side == SIDE_OUTPUT &&
            (subgraph < 0 || note->subgraph == subgraph))
            return true;
    return false;
}

static bool describes_classes(flat_table file) {
    return flat_int8(file, ATTACHMENT_TYPE) >= AXIS_LABELS &&
           flat_int8(file, ATTACHMENT_TYPE) <= AXIS_CALIBRATION;
}

static bool is_normalization(flat_table unit) {
    return flat_int8(unit, UNIT_TYPE) == UNIT_IS_NORMALIZATION;
}

static bool adjusts_scores(flat_table unit) {
    return flat_int8(unit, UNIT_TYPE) == UNIT_IS_CALIBRATION ||
           flat_int8(unit, UNIT_TYPE) == UNIT_IS_THRESHOLD;
}

/* ---- Which attached files go ---- */

static void survey_files(notes_writer *n, flat_vector files, bool classes_are_new) {
    for (int32_t i = 0; i < files.count && n->listed++ < MOST_LISTED; i++) {
        flat_table file = flat_element_table(files, i);
        name_list *names = classes_are_new && describes_classes(file) ? &n->stale : &n->current;
        WRITER_PUSH(&n->flat, *names, flat_text(file, ATTACHMENT_NAME));
    }
}

static void survey_graph(notes_writer *n, flat_table old, int32_t subgraph) {
    survey_files(n, flat_tables(old, GRAPH_NOTES_FILES), has_new_classes(n->model, subgraph));
    for (port_side side = SIDE_INPUT; side <= SIDE_OUTPUT; side++) {
        flat_vector ports = old_ports(old, side);
        for (int32_t i = 0; i < ports.count && i < port_count(n->model->graphs[subgraph], side);
             i++)
            survey_files(n, flat_tables(flat_element_table(ports, i), PORT_FILES),
                         side == SIDE_OUTPUT &&
                             notes_find(n->model->notes, subgraph, side, i).edited);
    }
}

static bool is_listed(name_list names, const char *name) {
    for (int32_t i = 0; i < names.count; i++)
        if (strcmp(names.items[i], name) == 0)
            return true;
    return false;
}

/* False if the old entry is damaged. */
static bool survey(notes_writer *n, flat_table root) {
    flat_vector graphs = flat_tables(root, NOTES_SUBGRAPHS);
    survey_files(n, flat_tables(root, NOTES_FILES), has_new_classes(n->model, -1));
    for (int32_t g = 0; g < graphs.count && g < n->model->graph_count; g++)
        survey_graph(n, flat_element_table(graphs, g), g);
    if (root.buffer->corrupt || n->listed > MOST_LISTED)
        return false;
    for (int32_t i = 0; i < n->stale.count; i++)
        if (!is_listed(n->current, n->stale.items[i]))
            WRITER_PUSH(n->outer, n->outer->files.removed, n->stale.items[i]);
    return true;
}

/* ---- The new tables ---- */

/* The old list without those that go, and with `first` in front unless that is 0. */
static flat_ref write_filtered(notes_writer *n, flat_ref first, flat_vector old,
                               bool (*goes)(flat_table)) {
    ref_list refs = {0};
    if (first)
        WRITER_PUSH(&n->flat, refs, first);
    for (int32_t i = 0; i < old.count && i < MOST_LISTED; i++) {
        flat_table table = flat_element_table(old, i);
        if (table.position && !goes(table))
            WRITER_PUSH(&n->flat, refs, writer_kept(&n->flat, table.position));
    }
    return refs.count ? writer_list(&n->flat, refs) : 0;
}

/* Content and ProcessUnit both start with a union. */
static flat_ref write_union(flat_writer *out, uint8_t type, const flat_fields *value) {
    flat_fields fields = {0};
    flat_set(&fields, UNIT_TYPE, 1, type);
    flat_set_ref(&fields, UNIT_OPTIONS, flat_write_table(out, value));
    return flat_write_table(out, &fields);
}

static void describe_input(notes_writer *n, flat_table old, const port_note *note,
                           const ferry_shape *shape, flat_fields *fields) {
    flat_writer *out = n->flat.out;
    flat_fields options = {0}, image = {0};
    flat_set_ref(&options, NORMALIZATION_MEAN,
                 flat_write_vector(out, note->mean, (size_t)note->count, sizeof(float)));
    flat_set_ref(&options, NORMALIZATION_STD,
                 flat_write_vector(out, note->std, (size_t)note->count, sizeof(float)));
    flat_set_ref(fields, PORT_UNITS,
                 write_filtered(n, write_union(out, UNIT_IS_NORMALIZATION, &options),
                                flat_tables(old, PORT_UNITS), is_normalization));
    flat_set_ref(fields, PORT_STATS, 0);
    int32_t channels = shape->rank == 4 ? shape->dims[3] : 0;
    flat_set(&image, IMAGE_COLOR_SPACE, 1, channels == 3 ? COLOR_RGB : COLOR_GRAYSCALE);
    if ((channels == 1 || channels == 3) && !flat_target(old, PORT_CONTENT))
        flat_set_ref(fields, PORT_CONTENT, write_union(out, CONTENT_IS_IMAGE, &image));
}

static bool is_taken(const notes_writer *n, const char *name) {
    const attachments *files = &n->outer->files;
    for (int32_t i = 0; i < files->added.count; i++)
        if (strcmp(files->added.items[i].name, name) == 0)
            return true;
    return !is_listed(files->removed, name) &&
           (is_listed(n->current, name) || (n->zip.zip && archive_has(&n->zip, name)));
}

static flat_ref attach_labels(notes_writer *n, const char *labels) {
    const char *name = "labels.txt";
    for (int number = 2; name && is_taken(n, name); number++)
        name = pool_format(&n->outer->memory, "labels_%d.txt", number);
    if (!writer_had_memory(n->outer, name) || !name)
        return 0;
    WRITER_PUSH(n->outer, n->outer->files.added, (attachment){name, {labels, strlen(labels)}});
    flat_fields file = {0};
    flat_set_ref(&file, ATTACHMENT_NAME, flat_write_text(n->flat.out, name));
    flat_set(&file, ATTACHMENT_TYPE, 1, AXIS_LABELS);
    return flat_write_table(n->flat.out, &file);
}

static void describe_output(notes_writer *n, flat_table old, const port_note *note,
                            flat_fields *fields) {
    flat_set_ref(fields, PORT_DESCRIPTION, 0);
    flat_set_ref(fields, PORT_UNITS, 0);
    flat_set_ref(fields, PORT_STATS, 0);
    flat_set_ref(fields, PORT_FILES,
                 write_filtered(n, note->labels ? attach_labels(n, note->labels) : 0,
                                flat_tables(old, PORT_FILES), describes_classes));
    if (!flat_target(old, PORT_CONTENT))
        flat_set_ref(fields, PORT_CONTENT,
                     write_union(n->flat.out, CONTENT_IS_FEATURE, &(flat_fields){0}));
}

static flat_ref write_port(notes_writer *n, flat_table old, const port_note *note) {
    const ferry_graph *graph = n->model->graphs[note->subgraph];
    const ferry_tensor *tensor =
        graph->tensors[(note->side == SIDE_INPUT ? graph->inputs : graph->outputs)[note->index]];
    flat_fields fields = writer_kept_fields(&n->flat, old, "ooooooo");
    if (!flat_target(old, PORT_NAME)) /* MediaPipe takes it for granted */
        flat_set_ref(&fields, PORT_NAME, flat_write_text(n->flat.out, tensor->name));
    if (note->edited && note->side == SIDE_INPUT)
        describe_input(n, old, note, &tensor->shape, &fields);
    else if (note->edited)
        describe_output(n, old, note, &fields);
    return flat_write_table(n->flat.out, &fields);
}

static flat_ref write_ports(notes_writer *n, flat_table old, int32_t subgraph, port_side side) {
    ref_list ports = {0};
    for (int32_t i = 0; i < port_count(n->model->graphs[subgraph], side); i++) {
        port_note note = notes_find(n->model->notes, subgraph, side, i);
        WRITER_PUSH(&n->flat, ports,
                    write_port(n, element_or_absent(old_ports(old, side), i), &note));
    }
    return writer_list(&n->flat, ports);
}

static flat_ref write_graph(notes_writer *n, flat_table old, int32_t subgraph) {
    flat_fields fields = writer_kept_fields(&n->flat, old, "oooooooooo");
    flat_set_ref(&fields, GRAPH_NOTES_INPUTS, write_ports(n, old, subgraph, SIDE_INPUT));
    flat_set_ref(&fields, GRAPH_NOTES_OUTPUTS, write_ports(n, old, subgraph, SIDE_OUTPUT));
    if (has_new_classes(n->model, subgraph)) {
        flat_set_ref(&fields, GRAPH_NOTES_FILES,
                     write_filtered(n, 0, flat_tables(old, GRAPH_NOTES_FILES), describes_classes));
        flat_set_ref(
            &fields, GRAPH_NOTES_OUTPUT_UNITS,
            write_filtered(n, 0, flat_tables(old, GRAPH_NOTES_OUTPUT_UNITS), adjusts_scores));
    }
    return flat_write_table(n->flat.out, &fields);
}

static file_piece write_root(notes_writer *n, flat_table old) {
    flat_writer *out = n->flat.out;
    flat_vector old_graphs = flat_tables(old, NOTES_SUBGRAPHS);
    int32_t count = old_graphs.count;
    for (const port_note *note = n->model->notes; note; note = note->next)
        count = note->subgraph >= count ? note->subgraph + 1 : count;
    ref_list graphs = {0};
    for (int32_t g = 0; g < count && g < n->model->graph_count; g++)
        WRITER_PUSH(&n->flat, graphs, write_graph(n, element_or_absent(old_graphs, g), g));
    flat_fields fields = writer_kept_fields(&n->flat, old, "oooooooo");
    flat_set_ref(&fields, NOTES_SUBGRAPHS, writer_list(&n->flat, graphs));
    if (has_new_classes(n->model, -1))
        flat_set_ref(&fields, NOTES_FILES,
                     write_filtered(n, 0, flat_tables(old, NOTES_FILES), describes_classes));
    if (!old.position)
        flat_set_ref(&fields, NOTES_PARSER_VERSION, flat_write_text(out, "1.0.0"));
    return flat_finish(out, flat_write_table(out, &fields), NOTES_IDENTIFIER);
}

file_piece notes_write(writer *w, const ferry_model *model) {
    flat_writer out = {.allocator = w->out->allocator};
    notes_writer n = {.flat = {.out = &out,
                               .memory = {.allocator = out.allocator},
                               .file = metadata_find(model, NOTES_ENTRY, NOTES_IDENTIFIER)},
                      .model = model,
                      .outer = w};
    if (w->files.zip.bytes)
        writer_had_memory(w, archive_open(&n.zip, model->file, model->file_bytes, NULL) !=
                                 FERRY_NO_MEMORY);
    flat_table old = {&n.flat.file};
    if (n.flat.file.data && survey(&n, flat_root(&n.flat.file))) {
        n.flat.kept = flat_write_tail(&out, n.flat.file.data, n.flat.file.bytes);
        old = flat_root(&n.flat.file);
    }
    file_piece entry = write_root(&n, old);
    entry.data = entry.data ? pool_copy(&w->memory, entry.data, entry.bytes) : NULL;
    archive_close(&n.zip);
    pool_release(&n.flat.memory);
    flat_writer_release(&out);
    return writer_had_memory(w, entry.data) ? entry : (file_piece){"", 0};
}
