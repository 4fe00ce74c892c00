/* A delegate that expects the interpreter's C++ to be in the process. */
void reset_variables(void *subgraph) __asm__("_ZN6tflite8Subgraph20ResetVariableTensorsEv");
__attribute__((visibility("default"))) void tflite_plugin_destroy_delegate(void *delegate);

void tflite_plugin_destroy_delegate(void *delegate) {
    reset_variables(delegate);
}
