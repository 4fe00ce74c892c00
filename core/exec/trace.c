#include "exec/trace.h"

#include "base/clock.h"
#include "base/error.h"

#include <errno.h>
#include <string.h>

#define TRACE_END "\n]}\n"

#if FERRY_HAS_JANSSON
#include <jansson.h>

static void write_event(const trace *self, json_t *event) {
    if (event && fputs(",\n", self->file) >= 0)
        json_dumpf(event, self->file, JSON_COMPACT | JSON_REAL_PRECISION(13));
    json_decref(event);
}

/* Each backend has a track. */
static int32_t track_of(trace *self, const backend *runner) {
    const backend_set *set = runner->set;
    for (; self->named_tracks < set->loaded.count; self->named_tracks++)
        write_event(self, json_pack("{s:s, s:s, s:i, s:i, s:{s:s}}", "name", "thread_name", "ph",
                                    "M", "pid", 1, "tid", self->named_tracks + 1, "args", "name",
                                    set->loaded.items[self->named_tracks]->name));
    int32_t index = 0;
    while (set->loaded.items[index] != runner)
        index++;
    return index + 1;
}

void trace_step(trace *self, const plan *stage, const plan_step *step, uint64_t start,
                uint64_t end) {
    if (!self->file)
        return;
    const node *first = step ? (step->details->declared.node_count ? step->details->nodes[0] : NULL)
                             : &stage->operators[stage->end - stage->first];
    const char *kernel = step ? step->details->declared.kernel : first->kernel;
    const backend *runner = step ? step->backend : first->backend;
    const ferry_operator *op = first && first->op ? plan_file_operator(stage, first->op) : NULL;
    json_t *details = json_pack("{s:s, s:o*, s:i}", "backend", runner->name, "kernel",
                                json_string(kernel), "subgraph", stage->subgraph);
    if (op)
        json_object_set_new(details, "operator", json_integer(op->index));
    if (op && op->output_count > 0)
        json_object_set_new(details, "tensor",
                            json_string(stage->graph->tensors[op->outputs[0]]->name));
    int32_t track = track_of(self, runner);
    write_event(self,
                json_pack("{s:s, s:s, s:s, s:f, s:f, s:i, s:i, s:o}", "name",
                          op ? ferry_operator_name(op->type) : kernel, "cat",
                          step ? step_phase(step) : "forward", "ph", "X", "ts",
                          (double)(start - self->origin) / 1e3, "dur", (double)(end - start) / 1e3,
                          "pid", 1, "tid", track, "args", details));
}
#else
void trace_step(trace *self, const plan *stage, const plan_step *step, uint64_t start,
                uint64_t end) {
    (void)self, (void)stage, (void)step, (void)start, (void)end;
}
#endif

ferry_status trace_open(trace *self, const char *path, ferry_error *error) {
    if (!path)
        return FERRY_OK;
    if (!FERRY_HAS_JANSSON)
        return FAIL(error, FERRY_UNSUPPORTED, "this build has no traces: it lacks jansson");
    *self = (trace){fopen(path, "we"), clock_nanoseconds(), .generation = fork_generation()};
    if (!self->file)
        return FAIL(error, FERRY_IO_ERROR, "cannot write the trace %s: %s", path, strerror(errno));
    fputs("{\"traceEvents\":[\n"
          "{\"name\":\"process_name\",\"ph\":\"M\",\"pid\":1,\"args\":{\"name\":\"Ferry\"}}",
          self->file);
    trace_flush(self);
    return FERRY_OK;
}

void trace_flush(trace *self) {
    long end = self->file ? ftell(self->file) : -1;
    if (end >= 0 && fputs(TRACE_END, self->file) >= 0)
        fseek(self->file, end, SEEK_SET);
}

void trace_disown(trace *self) {
    if (!self->file || self->generation == fork_generation())
        return;
    fclose(self->file); /* nothing is pending between runs */
    self->file = NULL;
}

void trace_close(trace *self) {
    trace_disown(self);
    if (!self->file)
        return;
    fputs(TRACE_END, self->file);
    fclose(self->file);
    self->file = NULL;
}
