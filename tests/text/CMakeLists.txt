if(NOT TARGET ferry_text)
  ferry_skip_test(text "the text library is not built")
  return()
endif()

add_library(text_toy STATIC toy/graphs.c toy/bundles.c $<TARGET_OBJECTS:ferry_text_parts>
            $<TARGET_OBJECTS:ferry_core>)
target_include_directories(text_toy PUBLIC ..)
target_link_libraries(text_toy PUBLIC ferry_core ferry_text_parts)

add_library(text_attending_toy STATIC toy/attending.c)
target_link_libraries(text_attending_toy PUBLIC text_toy test_support)

add_executable(write_toys toy/write_toys.c)
target_link_libraries(write_toys PRIVATE text_attending_toy)
set_target_properties(write_toys PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

ferry_add_tests(text text_attending_toy)
