/* Checkpoints. docs/formats.md describes the file: a header, what the run was trained with, each
 * weight's values and slots as little-endian float32, perhaps the best epoch's values, and a
 * checksum. */
#include "train/training.h"

#include "base/draft.h"
#include "base/hash.h"
#include "format/sources.h"
#include "format/stored_hash.h"
#include "graph/losses.h"
#include "train/port_notes.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { CHECKPOINT_VERSION = 2, MAGIC_BYTES = sizeof CHECKPOINT_MAGIC - 1 };

typedef struct header {
    char magic[MAGIC_BYTES];
    uint32_t version, optimizer;
    uint32_t weight_count, part_count;
    uint64_t model;   /* the fingerprint of the model that the session was given */
    uint64_t weights; /* a hash of the weights' shapes and names */
    ferry_progress progress;
    /* Version 1 ends here. */
    uint32_t loss;
    int32_t classes;
    float split;
    uint32_t began_as_version_1;
    uint64_t note_bytes;
    double lora_alpha; /* 0 without adapters */
    uint64_t losses;   /* a hash of the outputs' losses; 0 if all have `loss` */
    uint64_t best_epoch, judged_epoch;
    double best_score;
    uint32_t monitor;
    uint32_t has_best_weights; /* they follow the others */
} header;

/* Followed by the means and the deviations, or by the labels with zeros up to a whole word. */
typedef struct stored_note {
    uint32_t side;
    int32_t index;
    uint32_t words;
} stored_note;

_Static_assert(offsetof(header, loss) == 88 && sizeof(header) == 160 &&
                   __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "the header is written as it lies in memory");

static const ferry_tensor *weight_tensor(const trainable_model *trainable, int32_t index) {
    return trainable->model->graphs[trainable->subgraph]->tensors[trainable->weights[index]];
}

static uint64_t hash_weights(const trainable_model *trainable) {
    uint64_t hash = 0;
    for (int32_t i = 0; i < trainable->weight_count; i++) {
        const ferry_tensor *tensor = weight_tensor(trainable, i);
        hash = stored_hash_bytes(hash, tensor->shape.dims, tensor->shape.rank * sizeof(int32_t));
        hash = stored_hash_bytes(hash, tensor->name, strlen(tensor->name));
    }
    return hash;
}

static uint64_t weight_bytes(const trainable_model *trainable, uint32_t part_count) {
    uint64_t bytes = 0;
    for (int32_t i = 0; i < trainable->weight_count; i++)
        bytes += (uint64_t)ferry_tensor_bytes(weight_tensor(trainable, i)) * part_count;
    return bytes;
}

/* Returns its size. With a NULL `out`, which must otherwise be zeroed, it only measures. */
static size_t write_note(const port_note *note, uint8_t *out) {
    size_t half = (size_t)note->count * sizeof(float);
    size_t bytes = note->labels ? align_up(strlen(note->labels) + 1, sizeof(float)) : 2 * half;
    if (!out || !bytes)
        return bytes ? sizeof(stored_note) + bytes : 0;
    stored_note stored = {note->side, note->index, (uint32_t)(bytes / sizeof(float))};
    out = mempcpy(out, &stored, sizeof stored);
    if (note->labels)
        memcpy(out, note->labels, strlen(note->labels) + 1);
    else
        memcpy(mempcpy(out, note->mean, half), note->std, half);
    return sizeof stored + bytes;
}

static size_t write_notes(const ferry_session *session, uint8_t *out) {
    const int32_t counts[] = {session->graph->input_count, session->graph->output_count};
    size_t bytes = 0;
    for (port_side side = SIDE_INPUT; side <= SIDE_OUTPUT; side++)
        for (int32_t i = 0; i < counts[side]; i++) {
            port_note note = notes_find(session->notes, session->trainable.subgraph, side, i);
            bytes += write_note(&note, out ? out + bytes : NULL);
        }
    return bytes;
}

/* Kept, so that a checkpoint can still be saved after the model's file has changed. */
static ferry_status take_fingerprint(ferry_session *session, ferry_error *error) {
    if (session->fingerprint)
        return FERRY_OK;
    /* A decoder may go on at another length. */
    const ferry_model *model = session->model;
    bool adapts_parent = model->stands_for_parent && session->executor.program.training.lora_rank;
    uint64_t fingerprint = ferry_model_fingerprint(adapts_parent ? model->parent : model);
    FERRY_TRY(model_check_files(session->model, error));
    session->fingerprint = fingerprint;
    return FERRY_OK;
}

static uint64_t hash_losses(const ferry_session *session) {
    uint64_t hash = 0;
    for (int32_t i = 0; i < session->graph->output_count; i++) {
        const int32_t pair[] = {i, (int32_t)session_loss(session, i)->loss};
        if (session_loss(session, i)->loss != session->executor.program.training.loss)
            hash = hash_bytes(hash, pair, sizeof pair);
    }
    return hash;
}

static header header_of(const ferry_session *session) {
    const program *shared = &session->executor.program;
    header made = {.version = CHECKPOINT_VERSION,
                   .optimizer = shared->training.optimizer,
                   .weight_count = (uint32_t)shared->weights.count,
                   .part_count = (uint32_t)shared->weights.part_count,
                   .model = session->fingerprint,
                   .weights = hash_weights(&session->trainable),
                   .loss = shared->training.loss,
                   .classes = shared->training.classes,
                   .split = session->split,
                   .began_as_version_1 = session->retired_model != NULL,
                   .note_bytes = write_notes(session, NULL),
                   .lora_alpha = session->trainable.adapters.alpha,
                   .losses = hash_losses(session)};
    memcpy(made.magic, CHECKPOINT_MAGIC, MAGIC_BYTES);
    return made;
}

static ferry_status transfer(ferry_session *session, float *values, bool saving,
                             ferry_error *error) {
    weight_set *weights = &session->executor.program.weights;
    weight *current = NULL;
    weights->slot_bound = saving ? weights->slot_bound : INFINITY;
    /* All that can run out of memory comes first, so that loading never stops half way for that. */
    for (int32_t i = 0; i < weights->count; i++)
        FERRY_TRY(session_settle_weight(session, i, &current, error));
    for (current = weights->items; current < weights->items + weights->count; current++)
        for (int32_t part = 0; part < weights->part_count; part++) {
            FERRY_TRY(saving ? weight_read(current, part, values, error)
                             : weight_write(current, part, values, error));
            values += ferry_tensor_elements(current->declared);
        }
    return FERRY_OK;
}

/* One such value would spread to every weight. It is neither loaded, nor saved over a good file. */
static ferry_status check_values(const trainable_model *trainable, const header *head,
                                 const float *values, ferry_error *error) {
    uint32_t squares = (uint32_t)optimizer_rule_of((ferry_optimizer)head->optimizer)->squares_slot;
    for (int32_t i = 0; i < trainable->weight_count; i++) {
        const ferry_tensor *tensor = weight_tensor(trainable, i);
        size_t count = ferry_tensor_elements(tensor);
        for (uint32_t part = 0; part < head->part_count; part++, values += count) {
            float least = part && part == squares ? 0 : -FLT_MAX;
            for (size_t k = 0; k < count; k++)
                if (!(values[k] >= least && values[k] <= FLT_MAX))
                    return FAIL(error, isfinite(values[k]) ? FERRY_BAD_DATA : FERRY_NOT_FINITE,
                                "%sweight %d (\"%s\") holds %g, from which training cannot go on",
                                part ? "the optimizer's state for " : "", i, tensor->name,
                                values[k]);
        }
    }
    return FERRY_OK;
}

static void note_best(const ferry_session *session, header *head) {
    const best_epoch *best = &session->best;
    if (best->is_restored && !session_has_best_restored(session))
        return;
    head->best_epoch = best->epoch;
    head->judged_epoch = best->judged;
    head->best_score = best->score;
    head->monitor = best->monitor;
    head->has_best_weights = best->epoch && best->weights.data;
}

/* A run goes on from its last weights, also where the session has been given the best. */
static void write_best(const ferry_session *session, float *values, uint32_t part_count) {
    const trainable_model *trainable = &session->trainable;
    const float *kept = session->best.weights.data;
    float *best = values + weight_bytes(trainable, part_count) / sizeof *values;
    for (int32_t i = 0; i < trainable->weight_count; i++) {
        size_t count = ferry_tensor_elements(weight_tensor(trainable, i));
        memcpy(best, session->best.is_restored ? values : kept, count * sizeof *best);
        if (session->best.is_restored)
            memcpy(values, kept, count * sizeof *values);
        values += count * part_count;
        kept += count;
        best += count;
    }
}

ferry_status ferry_session_save_checkpoint(ferry_session *session, const char *path,
                                           const ferry_progress *progress, ferry_error *error) {
    FERRY_TRY(require_training(session, error));
    FERRY_TRY(session_check_output(session, path, OUTPUT_CHECKPOINT, error));
    FERRY_TRY(take_fingerprint(session, error));
    header head = header_of(session);
    if (progress) {
        head.progress = *progress;
        note_best(session, &head);
    }
    head.progress.step = session->step;
    size_t front = sizeof head + (size_t)head.note_bytes;
    uint64_t bytes =
        front + weight_bytes(&session->trainable, head.part_count + head.has_best_weights);
    uint8_t *start =
        bytes < SIZE_MAX / 2 ? memory_allocate(&session->allocator, (size_t)bytes) : NULL;
    if (!start)
        return FAIL_NO_MEMORY(error);
    write_notes(session, mempcpy(memset(start, 0, front), &head, sizeof head));
    float *values = (float *)(start + front);
    ferry_status status = session_enter_context(session, error);
    if (status == FERRY_OK)
        status = context_leave(session->context, transfer(session, values, true, error));
    if (status == FERRY_OK && head.has_best_weights)
        write_best(session, values, head.part_count);
    if (status == FERRY_OK)
        status = check_values(&session->trainable, &head, values, error);
    if (status == FERRY_OK) {
        uint64_t checksum = hash_bytes(0, start, (size_t)bytes);
        file_piece pieces[] = {{start, (size_t)bytes}, {&checksum, sizeof checksum}};
        status = file_replace(path, pieces, COUNT_OF(pieces), error);
    }
    memory_release(&session->allocator, start);
    return status;
}

/* ---- Loading ---- */

typedef struct checkpoint {
    header head;
    file_piece notes, values;
} checkpoint;

static ferry_status read_header(const file_mapping *file, header *head, size_t *bytes,
                                ferry_error *error) {
    if (file->bytes < MAGIC_BYTES || memcmp(file->data, CHECKPOINT_MAGIC, MAGIC_BYTES) != 0)
        return FAIL(error, FERRY_BAD_DATA, "it is not a Ferry checkpoint");
    *head = (header){.split = -1, .began_as_version_1 = true};
    *bytes = offsetof(header, loss);
    if (file->bytes >= *bytes)
        memcpy(head, file->data, *bytes);
    *bytes = head->version == CHECKPOINT_VERSION ? sizeof *head : *bytes;
    if (file->bytes < *bytes + sizeof(uint64_t))
        return FAIL(error, FERRY_BAD_DATA, "the checkpoint is cut short");
    if (head->version < 1 || head->version > CHECKPOINT_VERSION)
        return FAIL(error, FERRY_UNSUPPORTED,
                    "the checkpoint has version %u, and this Ferry reads up to %d", head->version,
                    CHECKPOINT_VERSION);
    memcpy(head, file->data, *bytes);
    return FERRY_OK;
}

static ferry_status refuse_size(ferry_error *error) {
    return FAIL(error, FERRY_BAD_DATA, "the checkpoint is damaged: it has the wrong size");
}

static ferry_status parse(const file_mapping *file, checkpoint *found, ferry_error *error) {
    size_t start = 0;
    uint64_t checksum = 0;
    FERRY_TRY(read_header(file, &found->head, &start, error));
    size_t end = file->bytes - sizeof checksum;
    memcpy(&checksum, file->data + end, sizeof checksum);
    if (checksum != (found->head.version == 1 ? stored_hash_bytes : hash_bytes)(0, file->data, end))
        return FAIL(error, FERRY_BAD_DATA,
                    "the checkpoint is damaged or cut short: its checksum is wrong");
    if (found->head.note_bytes > end - start || found->head.note_bytes % sizeof(float) != 0)
        return refuse_size(error);
    size_t middle = start + (size_t)found->head.note_bytes;
    found->notes = (file_piece){file->data + start, middle - start};
    found->values = (file_piece){file->data + middle, end - middle};
    return FERRY_OK;
}

/* A header is read before its checksum, so it may hold anything. */
static ferry_optimizer known_optimizer(const header *of) {
    ferry_optimizer stored = (ferry_optimizer)of->optimizer;
    return optimizer_rule_of(stored) ? stored : FERRY_OPTIMIZER_SGD;
}

static const ferry_optimizer_info *optimizer_of(const header *of) {
    return ferry_optimizer_describe(known_optimizer(of));
}

static const char *momentum_text(const header *of) {
    const optimizer_rule *rule = optimizer_rule_of(known_optimizer(of));
    return !rule->info.has_momentum                          ? ""
           : of->part_count > 1 + (uint32_t)rule->slot_count ? " with momentum"
                                                             : " without momentum";
}

static const char *loss_text(const header *of) {
    const ferry_loss_info *loss = ferry_loss_describe((ferry_loss)of->loss);
    return loss ? loss->name : "unknown";
}

static ferry_status check_settings(const header *found, const header *wanted, ferry_error *error) {
    if (found->model != wanted->model)
        return FAIL(error, FERRY_BAD_DATA, "the checkpoint is of another model");
    if (found->version > 1 && found->classes != wanted->classes)
        return found->classes
                   ? FAIL(error, FERRY_BAD_DATA,
                          "the checkpoint has other classes: it needs a new head with %d of them",
                          found->classes)
                   : FAIL(error, FERRY_BAD_DATA,
                          "the checkpoint has the model's own classes, not a new head");
    if (found->version > 1 && found->loss != wanted->loss)
        return FAIL(error, FERRY_BAD_DATA, "the checkpoint's loss is %s, not %s", loss_text(found),
                    loss_text(wanted));
    if (found->losses != wanted->losses)
        return FAIL(error, FERRY_BAD_DATA, "the checkpoint has other losses for its outputs");
    if (found->optimizer != wanted->optimizer || found->part_count != wanted->part_count)
        return FAIL(error, FERRY_BAD_DATA, "the checkpoint's optimizer is %s%s, not %s%s",
                    optimizer_of(found)->title, momentum_text(found), optimizer_of(wanted)->title,
                    momentum_text(wanted));
    if (found->lora_alpha != wanted->lora_alpha)
        return found->lora_alpha != 0
                   ? FAIL(error, FERRY_BAD_DATA,
                          "the checkpoint trains adapters with alpha %g: choose the same rank and "
                          "alpha",
                          found->lora_alpha)
                   : FAIL(error, FERRY_BAD_DATA, "the checkpoint trains no adapters");
    return check_same_split(found->split, wanted->split, error);
}

static ferry_status read_notes(ferry_session *session, file_piece left, const port_note **notes,
                               ferry_error *error) {
    while (left.bytes) {
        const stored_note *stored = left.data;
        if (left.bytes < sizeof *stored || stored->words == 0 ||
            stored->words > (left.bytes - sizeof *stored) / sizeof(float))
            return refuse_size(error);
        size_t bytes = stored->words * sizeof(float);
        const char *contents = (const char *)(stored + 1);
        port_note note = {.index = stored->index, .source = NOTE_RESUMED};
        if (stored->side == SIDE_INPUT) {
            note.count = (int32_t)(stored->words / 2);
            note.mean = (const float *)contents;
            note.std = note.mean + note.count;
        } else if (stored->side == SIDE_OUTPUT && contents[bytes - 1] == '\0') {
            note.side = SIDE_OUTPUT;
            note.labels = contents;
        } else {
            return refuse_size(error);
        }
        FERRY_TRY(session_add_note(session, notes, note, error));
        left = (file_piece){contents + bytes, left.bytes - sizeof *stored - bytes};
    }
    return FERRY_OK;
}

static bool holds_weights_of(const header *found, const trainable_model *trainable) {
    return found->weight_count == (uint32_t)trainable->weight_count &&
           found->weights == hash_weights(trainable);
}

/* Leaves `other` without a model unless the words picked the checkpoint's weights in version 1. */
static ferry_status try_version_1(const ferry_session *session, const header *found,
                                  const char *words, trainable_model *other, ferry_error *error) {
    ferry_training training = session->executor.program.training;
    training.trainable = words;
    ferry_status status = training_prepare_as_version_1(session->model, session->trainable.subgraph,
                                                        &training, other, NULL);
    if (status != FERRY_OK || !holds_weights_of(found, other)) {
        ferry_model_destroy(other->model);
        other->model = NULL;
    }
    return status == FERRY_NO_MEMORY ? FAIL_NO_MEMORY(error) : FERRY_OK;
}

/* The words for which weights to train meant others when version 1 was written. Such a run goes on
 * with the weights and the head that it began with, so `other` is filled if those are not the
 * session's. */
static ferry_status find_weights(const ferry_session *session, const checkpoint *found,
                                 trainable_model *other, ferry_error *error) {
    const trainable_model *match = &session->trainable;
    if ((!holds_weights_of(&found->head, match) || match->dropped_activation) &&
        found->head.began_as_version_1 && !session->retired_model) {
        const char *words = session->trainable_words;
        const ferry_training *stored = session->model->training;
        FERRY_TRY(try_version_1(session, &found->head, words, other, error));
        /* A new head did not yet set aside the operators that a circle file lists. */
        if (!other->model && !(words && *words) && stored && stored->trainable)
            FERRY_TRY(try_version_1(session, &found->head, stored->trainable, other, error));
        match = other->model ? other : match;
    }
    if (!holds_weights_of(&found->head, match))
        return FAIL(error, FERRY_BAD_DATA,
                    "the checkpoint trains other weights (%u, against %d here): choose the same "
                    "trainable layers and classes",
                    found->head.weight_count, session->trainable.weight_count);
    const header *head = &found->head,
                 values_only = {.optimizer = head->optimizer, .part_count = 1};
    if (head->has_best_weights > 1 ||
        found->values.bytes != weight_bytes(match, head->part_count + head->has_best_weights))
        return refuse_size(error);
    const float *values = found->values.data;
    if (head->has_best_weights)
        FERRY_TRY(check_values(match, &values_only,
                               values + weight_bytes(match, head->part_count) / sizeof *values,
                               error));
    return check_values(match, head, values, error);
}

static ferry_status read_best(const ferry_session *session, const checkpoint *found,
                              best_epoch *best, ferry_error *error) {
    const header *head = &found->head;
    if (head->best_epoch > head->judged_epoch || head->judged_epoch > head->progress.epoch ||
        isnan(head->best_score) || (head->has_best_weights && !head->best_epoch))
        return FAIL(error, FERRY_BAD_DATA, "the checkpoint is damaged: its best epoch is wrong");
    *best = (best_epoch){head->best_epoch, head->judged_epoch, head->best_score, head->monitor};
    size_t bytes = found->values.bytes / (head->part_count + 1);
    const value stored = {.data = (char *)found->values.data + found->values.bytes - bytes,
                          .bytes = bytes};
    return head->has_best_weights ? value_copy(&best->weights, &session->allocator, &stored, error)
                                  : FERRY_OK;
}

static ferry_status restore(ferry_session *session, const checkpoint *found, ferry_error *error) {
    FERRY_TRY(take_fingerprint(session, error));
    const header wanted = header_of(session);
    FERRY_TRY(check_settings(&found->head, &wanted, error));
    const port_note *notes = session->notes;
    FERRY_TRY(read_notes(session, found->notes, &notes, error));
    trainable_model other = {0};
    ferry_status status = find_weights(session, found, &other, error);
    best_epoch best = {0};
    if (status == FERRY_OK)
        status = read_best(session, found, &best, error);
    if (status == FERRY_OK && other.model)
        status = session_change_weights(session, &other, error);
    ferry_model_destroy(other.model);
    if (status == FERRY_OK)
        status = transfer(session, (float *)found->values.data, false, error);
    if (status != FERRY_OK) {
        value_release(&best.weights, &session->allocator);
        return status;
    }
    session_forget_best(session);
    session->best = best;
    session->sum_factor = 0;
    session->notes = notes;
    session->step = found->head.progress.step;
    session->split_is_resumed = found->head.split >= 0;
    if (session->split_is_resumed)
        session->split = found->head.split;
    return FERRY_OK;
}

ferry_status ferry_session_load_checkpoint(ferry_session *session, const char *path,
                                           ferry_progress *progress, ferry_error *error) {
    FERRY_TRY(require_training(session, error));
    if (!path)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the path is NULL");
    file_mapping file = {0};
    FERRY_TRY(file_load(path, &file, error));
    checkpoint found;
    ferry_status status = parse(&file, &found, error);
    if (status == FERRY_OK)
        status = session_enter_context(session, error);
    if (status == FERRY_OK)
        status = context_leave(session->context, restore(session, &found, error));
    if (status != FERRY_OK)
        error_prefix(error, "%s: ", path);
    else if (progress)
        *progress = found.head.progress;
    file_unmap(&file);
    return status;
}

ferry_status ferry_checkpoint_describe(const char *path, ferry_checkpoint_info *info,
                                       ferry_error *error) {
    if (!path || !info)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the path or the place for the result is NULL");
    file_mapping file = {0};
    FERRY_TRY(file_map(path, &file, error));
    header head;
    size_t bytes = 0;
    ferry_status status = read_header(&file, &head, &bytes, error);
    file_unmap(&file);
    if (status == FERRY_OK)
        *info = (ferry_checkpoint_info){head.version, known_optimizer(&head), head.progress};
    else
        error_prefix(error, "%s: ", path);
    return status;
}
