if(NOT TARGET fuzzers OR NOT TARGET ferry_text_parts)
  return()
endif()

# Each line of the file is a first input.
function(ferry_add_text_fuzzer name seeds)
  add_executable(fuzz_${name} fuzz_${name}.c)
  target_link_libraries(fuzz_${name} PRIVATE ferry_text_parts fuzz_support)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/seeds/${name})
  add_custom_command(TARGET fuzz_${name} POST_BUILD VERBATIM
    COMMAND split -l 1 ${seeds} ${PROJECT_BINARY_DIR}/seeds/${name}/)
endfunction()

ferry_add_text_fuzzer(tokenizer ${CMAKE_CURRENT_SOURCE_DIR}/tokenizers.jsonl)
ferry_add_text_fuzzer(template ${PROJECT_SOURCE_DIR}/tests/differential/template_snippets.txt)
