/* One function for each row of the command table in main.c. */
#ifndef FERRY_CLI_COMMANDS_COMMANDS_H
#define FERRY_CLI_COMMANDS_COMMANDS_H

#include "settings.h"

ferry_status command_run(const settings *given, ferry_error *error);
ferry_status command_train(const settings *given, ferry_error *error);
ferry_status command_bench(const settings *given, ferry_error *error);
ferry_status command_bench_text(const settings *given, ferry_error *error);
ferry_status command_generate(const settings *given, ferry_error *error);
ferry_status command_plan(const settings *given, ferry_error *error);
ferry_status command_info(const settings *given, ferry_error *error);
ferry_status command_backends(const settings *given, ferry_error *error);
ferry_status command_conform(const settings *given, ferry_error *error);
ferry_status command_compile(const settings *given, ferry_error *error);
ferry_status command_tune(const settings *given, ferry_error *error);

#endif
