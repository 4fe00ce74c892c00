/* Calls that only refuse, so that an app that links them still starts. None reads an argument. */
#include "session.h"

#define REFUSE(name, status, reason)                                                               \
    NNFW_API name(void);                                                                           \
    nnfw_status name(void) {                                                                       \
        return FAIL(status, #name "() " reason);                                                   \
    }
#define DEPRECATED(name) REFUSE(name, NNFW_DEPRECATED, "is deprecated, and onert refuses it too")
#define UNSUPPORTED(name) REFUSE(name, NNFW_ERROR, "is not supported")

DEPRECATED(nnfw_apply_tensorinfo)
DEPRECATED(nnfw_set_op_backend)
DEPRECATED(nnfw_prepare_pipeline)
DEPRECATED(nnfw_push_pipeline_input)
DEPRECATED(nnfw_pop_pipeline_output)

UNSUPPORTED(nnfw_set_execute_config)
UNSUPPORTED(nnfw_set_quantization_type)
UNSUPPORTED(nnfw_set_quantized_model_path)
UNSUPPORTED(nnfw_quantize)
UNSUPPORTED(nnfw_set_codegen_model_path)
UNSUPPORTED(nnfw_codegen)
UNSUPPORTED(nnfw_set_odc_param_minmax_records_count)
UNSUPPORTED(nnfw_odc_delete_minmax_file)
UNSUPPORTED(nnfw_run_with_auto_compilation)
UNSUPPORTED(nnfw_train_export_circleplus)
NNFW_CXX_NAME(nnfw_train_export_circleplus, "_Z28nnfw_train_export_circleplusP12nnfw_sessionPKc");
