/* What the calls of api.h work on. */
#ifndef FERRY_COMPAT_TFLITE_INTERPRETER_H
#define FERRY_COMPAT_TFLITE_INTERPRETER_H

#include "api.h"
#include "ferry/inspect.h"
#include "interface/hosting.h"

#include <stdatomic.h>

/* Without `call`, messages go to standard error, as this API promises. */
typedef struct reporter {
    tflite_reporter *call;
    void *user;
} reporter;

/* Returns TFLITE_ERROR. */
tflite_status report_error(const reporter *to, const char *format, ...) FERRY_PRINTF(2, 3);

/* An app's kernel for some versions of an operator. */
typedef struct given_kernel {
    tflite_kernel kernel;
    char *name; /* NULL for a builtin operator */
} given_kernel;

typedef struct resolver {
    tflite_find_builtin *find_builtin, *find_opaque_builtin;
    tflite_find_custom *find_custom, *find_opaque_custom;
    size_t kernel_bytes; /* of the struct that the first of each pair returns */
    void *user;
} resolver;

enum { MOST_DELEGATES = 8 };

struct tflite_options {
    int32_t threads;
    reporter reporter;
    int delegate_count, kernel_count;
    tflite_delegate *delegates[MOST_DELEGATES];
    given_kernel *kernels;
    resolver resolver;
    bool can_cancel, falls_back, wants_nnapi;
    const char *problem; /* what a call without a result could not do: no interpreter is made */
};

bool options_copy(tflite_options *to, const tflite_options *from);
void options_release(tflite_options *self);

/* An input or an output. */
typedef struct port {
    int id;
    char *name; /* in the signature */
    tflite_room room;
    tflite_room given; /* the app's own memory, if it has set any */
    ferry_string *strings;
    bool is_written; /* by the session itself, so that nothing is copied */
} port;

/* One signature, or the first subgraph. Its tensors stay where they are until the interpreter ends,
 * and their values until the next allocation. */
struct tflite_runner {
    tflite_interpreter *interpreter;
    const ferry_signature *signature; /* NULL for a first subgraph that has none */
    const ferry_graph *graph;
    tflite_tensor *tensors;
    port *inputs, *outputs;
    /* In the order of their names, and without those that the signature leaves out. */
    port **named_inputs, **named_outputs;
    size_t named_input_count, named_output_count;
    _Atomic(ferry_session *) session; /* opened when it is first needed */
    bool is_ready;
};

struct tflite_interpreter {
    ferry_model *model;
    tflite_options options;
    struct custom_operators *custom;
    struct delegation *delegation;
    ferry_context *context; /* if there are several signatures, which then share their variables */
    int32_t runner_count;
    tflite_runner *_Atomic *runners; /* by signature, and then the first subgraph's */
    tflite_runner *first;
    bool has_run;
};

/* `model` is the interpreter's, or one restated from it. */
ferry_status interpreter_open_session(tflite_interpreter *self, const ferry_model *model,
                                      const ferry_signature *signature, ferry_session **session,
                                      ferry_error *error);
/* Invokes a runner, and turns to Ferry's own backends if the options ask for that. */
tflite_status interpreter_invoke(tflite_runner *runner);
/* The runner is made at first use. NULL without memory. */
tflite_runner *interpreter_runner(tflite_interpreter *self, int32_t signature);
subgraph_owner interpreter_as_owner(tflite_interpreter *self);

#endif
