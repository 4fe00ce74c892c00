/* Versions, error reporters and models. A TfLiteModel is a ferry_model. */
#include "interpreter.h"

#include <stdio.h>

/* The release whose structs these are, where later ones differ. */
#define API_VERSION "2.17.1+ferry." FERRY_VERSION

const char *TfLiteVersion(void) {
    return API_VERSION;
}

const char *TfLiteExtensionApisVersion(void) {
    return API_VERSION;
}

int TfLiteSchemaVersion(void) {
    return 3;
}

tflite_status report_error(const reporter *to, const char *format, ...) {
    va_list list;
    va_start(list, format);
    if (to->call) {
        to->call(to->user, format, list);
    } else {
        char message[sizeof(ferry_error)];
        vsnprintf(message, sizeof message, format, list);
        fprintf(stderr, "ERROR: %s\n", message);
    }
    va_end(list);
    return TFLITE_ERROR;
}

ferry_model *TfLiteModelCreateWithErrorReporter(const void *data, size_t bytes,
                                                tflite_reporter *report, void *user) {
    ferry_model *model = NULL;
    ferry_error error;
    if (ferry_model_from_memory(data, bytes, NULL, &model, &error) != FERRY_OK)
        report_error(&(reporter){report, user}, "%s", error.message);
    return model;
}

ferry_model *TfLiteModelCreate(const void *data, size_t bytes) {
    return TfLiteModelCreateWithErrorReporter(data, bytes, NULL, NULL);
}

ferry_model *TfLiteModelCreateFromFileWithErrorReporter(const char *path, tflite_reporter *report,
                                                        void *user) {
    ferry_model *model = NULL;
    ferry_error error;
    if (ferry_model_open(path, NULL, &model, &error) != FERRY_OK)
        report_error(&(reporter){report, user}, "%s", error.message);
    return model;
}

ferry_model *TfLiteModelCreateFromFile(const char *path) {
    return TfLiteModelCreateFromFileWithErrorReporter(path, NULL, NULL);
}

void TfLiteModelDelete(ferry_model *model) {
    ferry_model_destroy(model);
}
