add_library(toy_delegate MODULE toy/toy.c)
target_include_directories(toy_delegate PRIVATE ${PROJECT_SOURCE_DIR}/backends/delegate)
set_target_properties(toy_delegate PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
if(NOT TARGET ferry_backend_delegate)
  return()
endif()
ferry_add_tests(delegate)
set(interface ${PROJECT_SOURCE_DIR}/backends/delegate/interface)
target_sources(test_delegate PRIVATE ${interface}/options.c ${interface}/tensor.c)
target_include_directories(test_delegate PRIVATE ${interface}/..)
add_library(needy_delegate MODULE toy/needy.c)
if(APPLE)
  target_link_options(needy_delegate PRIVATE LINKER:-undefined,dynamic_lookup)
endif()
add_dependencies(test_delegate toy_delegate needy_delegate)
target_compile_definitions(test_delegate PRIVATE TOY_DELEGATE="$<TARGET_FILE:toy_delegate>"
  NEEDY_DELEGATE="$<TARGET_FILE:needy_delegate>"
  DELEGATE_BACKEND="$<TARGET_FILE:ferry_backend_delegate>")
add_test(NAME delegate_conform COMMAND ferry_cli conform delegate
  --backend-option delegate.library=$<TARGET_FILE:toy_delegate>
  --operators CONV_2D,FULLY_CONNECTED,ADD,MUL,RELU,TANH)
