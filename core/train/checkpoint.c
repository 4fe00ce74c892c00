/* Checkpoints. docs/formats.md describes the file: a header, each weight's values and slots as
 * little-endian float32, and a checksum of all that. */
#include "train/training.h"

#include "base/draft.h"
#include "base/hash.h"

#include <string.h>

#define CHECKPOINT_VERSION 1
static const char magic[8] = {'F', 'E', 'R', 'R', 'Y', 'C', 'K', 'P'};

typedef struct header {
    char magic[8];
    uint32_t version, optimizer;
    uint32_t weight_count, part_count;
    uint64_t model;   /* the fingerprint of the model that the session was given */
    uint64_t weights; /* a hash of the weights' shapes and names */
    ferry_progress progress;
} header;

_Static_assert(sizeof(header) == 88 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "the header is written as it lies in memory");

static header header_of(const ferry_session *session) {
    const program *shared = &session->executor.program;
    header made = {.version = CHECKPOINT_VERSION,
                   .optimizer = shared->training.optimizer,
                   .weight_count = (uint32_t)shared->weights.count,
                   .part_count = (uint32_t)shared->weights.part_count,
                   .model = ferry_model_fingerprint(session->model)};
    memcpy(made.magic, magic, sizeof magic);
    for (int32_t i = 0; i < shared->weights.count; i++) {
        const ferry_tensor *tensor = shared->weights.items[i].declared;
        made.weights =
            hash_bytes(made.weights, tensor->shape.dims, tensor->shape.rank * sizeof(int32_t));
        made.weights = hash_bytes(made.weights, tensor->name, strlen(tensor->name));
    }
    return made;
}

static size_t file_bytes(const weight_set *weights) {
    size_t bytes = sizeof(header) + sizeof(uint64_t);
    for (int32_t i = 0; i < weights->count; i++)
        bytes += ferry_tensor_bytes(weights->items[i].declared) * (size_t)weights->part_count;
    return bytes;
}

static ferry_status transfer(ferry_session *session, float *values, bool saving,
                             ferry_error *error) {
    const weight_set *weights = &session->executor.program.weights;
    weight *current = NULL;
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

ferry_status ferry_session_save_checkpoint(ferry_session *session, const char *path,
                                           const ferry_progress *progress, ferry_error *error) {
    FERRY_TRY(require_training(session, error));
    if (!path)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the path is NULL");
    size_t bytes = file_bytes(&session->executor.program.weights) - sizeof(uint64_t);
    header *start = memory_allocate(&session->allocator, bytes);
    if (!start)
        return FAIL_NO_MEMORY(error);
    *start = header_of(session);
    if (progress)
        start->progress = *progress;
    start->progress.step = session->step;
    ferry_status status = transfer(session, (float *)(start + 1), true, error);
    if (status == FERRY_OK) {
        uint64_t checksum = hash_bytes(0, start, bytes);
        file_piece pieces[] = {{start, bytes}, {&checksum, sizeof checksum}};
        status = file_replace(path, pieces, COUNT_OF(pieces), error);
    }
    memory_release(&session->allocator, start);
    return status;
}

static const char *optimizer_text(const header *of) {
    return of->optimizer == FERRY_OPTIMIZER_ADAM ? "Adam"
           : of->part_count > 1                  ? "SGD with momentum"
                                                 : "SGD without momentum";
}

static ferry_status check(const ferry_session *session, const file_mapping *file,
                          ferry_error *error) {
    const header *found = (const header *)file->data;
    if (file->bytes < sizeof magic || memcmp(found->magic, magic, sizeof magic) != 0)
        return FAIL(error, FERRY_BAD_DATA, "it is not a Ferry checkpoint");
    uint64_t checksum = 0;
    if (file->bytes < sizeof *found + sizeof checksum)
        return FAIL(error, FERRY_BAD_DATA, "the checkpoint is cut short");
    if (found->version != CHECKPOINT_VERSION)
        return FAIL(error, FERRY_UNSUPPORTED,
                    "the checkpoint has version %u, and this Ferry reads %d", found->version,
                    CHECKPOINT_VERSION);
    memcpy(&checksum, file->data + file->bytes - sizeof checksum, sizeof checksum);
    if (checksum != hash_bytes(0, file->data, file->bytes - sizeof checksum))
        return FAIL(error, FERRY_BAD_DATA,
                    "the checkpoint is damaged or cut short: its checksum is wrong");
    header wanted = header_of(session);
    if (found->model != wanted.model)
        return FAIL(error, FERRY_BAD_DATA, "the checkpoint is of another model");
    if (found->weight_count != wanted.weight_count || found->weights != wanted.weights)
        return FAIL(error, FERRY_BAD_DATA,
                    "the checkpoint trains other weights (%u, against %u here): choose the same "
                    "trainable layers and classes",
                    found->weight_count, wanted.weight_count);
    if (found->optimizer != wanted.optimizer || found->part_count != wanted.part_count)
        return FAIL(error, FERRY_BAD_DATA, "the checkpoint's optimizer is %s, not %s",
                    optimizer_text(found), optimizer_text(&wanted));
    if (file->bytes != file_bytes(&session->executor.program.weights))
        return FAIL(error, FERRY_BAD_DATA, "the checkpoint is damaged: it has the wrong size");
    return FERRY_OK;
}

ferry_status ferry_session_load_checkpoint(ferry_session *session, const char *path,
                                           ferry_progress *progress, ferry_error *error) {
    FERRY_TRY(require_training(session, error));
    if (!path)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the path is NULL");
    file_mapping file = {0};
    FERRY_TRY(file_map(path, &file, error));
    const header *found = (const header *)file.data;
    ferry_status status = check(session, &file, error);
    if (status == FERRY_OK)
        status = transfer(session, (float *)(found + 1), false, error);
    if (status == FERRY_OK) {
        session->step = found->progress.step;
        if (progress)
            *progress = found->progress;
    } else {
        error_prefix(error, "%s: ", path);
    }
    file_unmap(&file);
    return status;
}
