#include "opencl/steps/tuning.h"

#include "opencl/device/memory.h"

#include <math.h>
#include <string.h>
#include <time.h>

enum { MAX_RECORDS = 16384, ROUNDS = 3, MAX_REPEATS = 8 };

/* Another choice must beat the guess by more than the clock's noise. */
#define MARGIN 0.97
#define ROUND_SECONDS 1e-3

typedef struct tuning_record {
    uint64_t key, choice;
} tuning_record;

static uint64_t table_key(const device *self) {
    return hash_text(self, self->identity, "tuning");
}

static const tuning_record *find_record(device *self, uint64_t key) {
    tuning_table *table = &self->tuning;
    if (!table->loaded) {
        size_t bytes = 0;
        table->records = self->host->load_cached(self->host, table_key(self), &bytes);
        table->count = table->capacity = table->records ? bytes / sizeof *table->records : 0;
        table->loaded = true;
    }
    for (size_t i = 0; i < table->count; i++)
        if (table->records[i].key == key)
            return &table->records[i];
    return NULL;
}

static ferry_status add_record(device *self, tuning_record record) {
    tuning_table *table = &self->tuning;
    if (table->count >= MAX_RECORDS)
        table->count = 0;
    if (table->count == table->capacity) {
        size_t capacity = 2 * table->capacity + 64;
        tuning_record *grown = device_host_memory(self, capacity * sizeof *grown);
        if (!grown)
            return FERRY_NO_MEMORY;
        if (table->records) {
            memcpy(grown, table->records, table->count * sizeof *grown);
            self->host->release(self->host, table->records);
        }
        table->records = grown;
        table->capacity = capacity;
    }
    table->records[table->count++] = record;
    table->changed = true;
    return FERRY_OK;
}

void save_tuning(device *self) {
    tuning_table *table = &self->tuning;
    if (table->changed)
        self->host->save_cached(self->host, table_key(self), table->records,
                                table->count * sizeof *table->records);
    table->changed = false;
}

static uint64_t work_key(const ferry_host *host, const launch *launches, int choices) {
    uint64_t key = host->hash(0, &choices, sizeof choices);
    for (const launch *each = launches; each; each = each->next) {
        key = host->hash(key, &each->program->key, sizeof each->program->key);
        key = host->hash(key, &each->params, each->params_bytes);
    }
    return key;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* Trials run on zeros, with the arguments one after another in one block. Returns its size. */
static size_t lay_out(const launch *each, void *memory, ferry_buffer buffers[MAX_BUFFERS]) {
    size_t bytes = 0;
    for (int i = 0; i < each->buffer_count; i++) {
        buffers[i] = (ferry_buffer){memory, bytes};
        bytes += divide_up(each->arguments[i].region.bytes, BUFFER_ALIGNMENT) * BUFFER_ALIGNMENT;
    }
    return bytes;
}

static ferry_status time_round(const device *self, launch *launches, void *memory, int repeats,
                               double *seconds) {
    double start = now();
    for (int repeat = 0; repeat < repeats; repeat++)
        for (launch *each = launches; each; each = each->next) {
            ferry_buffer buffers[MAX_BUFFERS];
            lay_out(each, memory, buffers);
            FERRY_TRY(enqueue_launch(self, each, buffers));
        }
    FERRY_TRY(DEVICE_CALL(self, clFinish, self->queue));
    *seconds = fmin(*seconds, (now() - start) / repeats);
    return FERRY_OK;
}

static ferry_status time_on(const device *self, launch *launches, void *memory, size_t bytes,
                            double *seconds) {
    FERRY_TRY(DEVICE_CALL(self, clEnqueueFillBuffer, self->queue, memory, &(cl_uint){0},
                          sizeof(cl_uint), 0, bytes, 0, NULL, NULL));
    double single = INFINITY;
    FERRY_TRY(time_round(self, launches, memory, 1, &single));
    FERRY_TRY(time_round(self, launches, memory, 1, &single));
    int repeats = (int)fmax(1, fmin(MAX_REPEATS, ROUND_SECONDS / single));
    for (int round = 0; round < ROUNDS; round++)
        FERRY_TRY(time_round(self, launches, memory, repeats, seconds));
    return FERRY_OK;
}

/* Leaves `seconds` alone if the device has no room for a trial. */
static ferry_status time_launches(device *self, launch *launches, double *seconds) {
    size_t bytes = 0;
    for (const launch *each = launches; each; each = each->next) {
        ferry_buffer buffers[MAX_BUFFERS];
        size_t own = lay_out(each, NULL, buffers);
        bytes = own > bytes ? own : bytes;
    }
    if (bytes > self->max_block_bytes)
        return FERRY_OK;
    void *memory = NULL;
    FERRY_TRY(opencl_builder.allocate(self, bytes, &memory));
    ferry_status status = time_on(self, launches, memory, bytes, seconds);
    opencl_builder.release(self, memory);
    return status;
}

/* Makes a choice's launches apart from the draft's own. The caller releases them. */
static launch *try_choice(draft *self, launcher *add, const void *user, int choice) {
    draft trial = *self;
    trial.step.launches = NULL;
    trial.end = &trial.step.launches;
    add(&trial, user, choice);
    self->status = trial.status;
    return trial.step.launches;
}

static int measure(draft *self, launcher *add, const void *user, int choices) {
    device *owner = self->step.device;
    double fastest = INFINITY;
    int best = 0;
    for (int choice = 0; choice < choices && self->status == FERRY_OK; choice++) {
        double seconds = INFINITY;
        launch *launches = try_choice(self, add, user, choice);
        if (self->status == FERRY_OK)
            self->status = time_launches(owner, launches, &seconds);
        release_launches(owner, &launches);
        if (choice > 0 && self->status == FERRY_BACKEND_ERROR) {
            self->status = FERRY_OK; /* a way that the driver refuses is just not the fastest */
        } else if (seconds < fastest) {
            fastest = choice == 0 ? seconds * MARGIN : seconds;
            best = choice;
        }
    }
    owner->host->log(owner->host, FERRY_LOG_DEBUG, "tuned %s: choice %d of %d, %.1f us", self->name,
                     best, choices, fastest * 1e6);
    return best;
}

static int choose(draft *self, launcher *add, const void *user, int choices) {
    device *owner = self->step.device;
    launch *guess = try_choice(self, add, user, 0);
    uint64_t key = work_key(owner->host, guess, choices);
    release_launches(owner, &guess);
    const tuning_record *known = find_record(owner, key);
    if (known && known->choice < (uint64_t)choices)
        return (int)known->choice;
    int best = measure(self, add, user, choices);
    if (self->status == FERRY_OK)
        self->status = add_record(owner, (tuning_record){key, (uint64_t)best});
    return best;
}

void launch_fastest(draft *self, launcher *add, const void *user, int choices) {
    add(self, user, self->step.device->tunes && choices > 1 ? choose(self, add, user, choices) : 0);
}
