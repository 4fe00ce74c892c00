#include "conform/save.h"

#include "conform/checks.h"
#include "data/array.h"
#include "data/write.h"

#include <stdlib.h>

static ferry_status save_model(const test_case *made, const char *folder, ferry_error *error) {
    bool circle = ferry_model_graph(made->model, 0)->operators[made->first_operator]->type < 0;
    char *path = format_string("%s/model.%s", folder, circle ? "circle" : "tflite");
    ferry_status status = ferry_model_save(made->model, path, error);
    free(path);
    return status;
}

static ferry_status save_array(const char *folder, const char *stem, int32_t index,
                               const ferry_tensor *tensor, const void *data, ferry_error *error) {
    char *path = format_string("%s/%s_%d.npy", folder, stem, index);
    ferry_status status = npy_write(path, tensor, data, error);
    free(path);
    return status;
}

static ferry_status save_files(const test_case *made, trial *t, const char *folder,
                               ferry_error *error) {
    FERRY_TRY(make_folders(folder, error));
    FERRY_TRY(save_model(made, folder, error));
    FERRY_TRY(open_on_reference(made, t, error));
    FERRY_TRY(trial_set_inputs(t, 0, error));
    FERRY_TRY(trial_run(t, error));
    for (int32_t i = 0; i < ferry_session_input_count(t->session); i++)
        FERRY_TRY(save_array(folder, "input", i, ferry_session_input(t->session, i),
                             t->inputs[i].data, error));
    for (int32_t i = 0; i < ferry_session_output_count(t->session); i++)
        FERRY_TRY(save_array(folder, "expected", i, ferry_session_output(t->session, i),
                             ferry_session_output_data(t->session, i), error));
    return FERRY_OK;
}

ferry_status case_save(const case_request *request, const char *folder, ferry_error *error) {
    test_case made;
    trial t = {0};
    FERRY_TRY(case_make(request, &made, error));
    ferry_status status = trial_close(&t, save_files(&made, &t, folder, error), error);
    ferry_model_destroy(made.model);
    return status;
}
