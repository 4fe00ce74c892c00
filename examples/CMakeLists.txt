# The example plugin stays out of the default plugin folder: reach it through FERRY_PLUGIN_PATH.
set(FERRY_INCLUDE_FOLDER ${PROJECT_SOURCE_DIR}/core/include)
set(EXAMPLE_PLUGIN_FOLDER ${PROJECT_BINARY_DIR}/examples/plugins.d)
add_subdirectory(vendor_backend)
set_property(GLOBAL APPEND PROPERTY FERRY_BACKEND_TARGETS ferry_backend_example)
