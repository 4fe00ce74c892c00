/* The ferry command. To add one: a row here, its options in option_table.c, and its function. */
#include "commands/commands.h"
#include "ferry/ferry.h"
#include "text/format.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

enum { EXIT_FAILED = 1, EXIT_USAGE = 2 };

typedef struct command {
    const char *name;
    const char *operand; /* NULL if it takes none */
    unsigned groups;
    ferry_status (*run)(const settings *given, ferry_error *error);
    const char *summary;
    const char *example;
} command;

static const command commands[] = {
    {"run", "MODEL", FOR_RUN | FOR_INPUTS | FOR_SHAPES | FOR_SESSION, command_run,
     "Run a model on input files",
     "ferry run mobilenet.tflite -i cat.jpg --mean 127.5 --std 127.5 --labels imagenet.txt"},
    {"generate", "MODEL", FOR_GENERATE | FOR_JSON | FOR_SESSION, command_generate,
     "Answer a prompt with a language model, or chat with it",
     "ferry generate smollm2.litertlm --prompt 'Why is the sea salty?'"},
    {"train", "MODEL", FOR_TRAIN | FOR_TRAINING | FOR_INPUTS | FOR_SESSION, command_train,
     "Train a model on arrays, or on a folder that has a folder of pictures for each class",
     "ferry train cnn.tflite -i images.npy --target labels.npy --loss cce --optimizer adam \\\n"
     "      --epochs 5 --val-split 0.1 --export trained.tflite"},
    {"bench", "MODEL", FOR_BENCH | FOR_JSON | FOR_TRAINING | FOR_INPUTS | FOR_SHAPES | FOR_SESSION,
     command_bench, "Time a run or a training step, on random inputs unless files are given",
     "ferry bench mobilenet.tflite --threads 2 --profile"},
    {"plan", "MODEL", FOR_PLAN | FOR_JSON | FOR_TRAINING | FOR_INPUTS | FOR_SHAPES | FOR_SESSION,
     command_plan, "Show what runs where and why, what moves between backends, and the memory",
     "ferry plan mobilenet.tflite --backends 'opencl;cpu' --dot | dot -Tsvg > plan.svg"},
    {"tune", "MODEL", FOR_TUNE | FOR_INPUTS | FOR_SHAPES | FOR_SESSION, command_tune,
     "Find the fastest split across the backends, and write it as a placement file",
     "ferry tune mobilenet.tflite --backends 'opencl;cpu' -o mobilenet.placement"},
    {"compile", "MODEL", FOR_COMPILE | FOR_SHAPES | FOR_SESSION, command_compile,
     "Store what a backend compiles in a copy of the model, which still runs anywhere",
     "ferry compile mobilenet.tflite --backends 'npu;cpu' -o mobilenet.compiled.tflite"},
    {"info", "MODEL", FOR_JSON, command_info,
     "Show a model's inputs, outputs, signatures, operators and metadata",
     "ferry info mobilenet.tflite"},
    {"backends", NULL, FOR_BACKENDS | FOR_JSON, command_backends,
     "List the backends, each with its device or why it is not available",
     "FERRY_PLUGIN_PATH=/opt/vendor/plugins.d ferry backends"},
    {"conform", "BACKEND", FOR_CONFORM | FOR_JSON, command_conform,
     "Check a backend against the reference kernels and the rules of the plugin ABI",
     "ferry conform opencl --operators CONV_2D,ADD --cases 200"},
};

static void print_overview(FILE *stream) {
    fputs("Ferry runs and trains .tflite and .circle models.\n\n"
          "Usage: ferry COMMAND [ARGUMENT]...\n\nCommands:\n",
          stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %-9s %s\n", commands[i].name, commands[i].summary);
    fputs("\n`ferry COMMAND --help` lists its options, with an example.\n", stream);
}

static void print_help(const command *chosen) {
    printf("%s.\n\nUsage: ferry %s%s%s [OPTION]...\n\nOptions:\n", chosen->summary, chosen->name,
           chosen->operand ? " " : "", chosen->operand ? chosen->operand : "");
    print_options(stdout, chosen->groups);
    printf("\nExample:\n  %s\n", chosen->example);
}

static const command *find_command(const char *name) {
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(name, commands[i].name) == 0)
            return &commands[i];
    return NULL;
}

static ferry_status run_command(const command *chosen, int argc, char **argv, ferry_error *error) {
    settings given;
    ferry_status status =
        settings_parse(argc, argv, chosen->groups, chosen->operand, &given, error);
    if (status == FERRY_OK && given.help)
        print_help(chosen);
    else if (status == FERRY_OK)
        status = chosen->run(&given, error);
    settings_release(&given);
    return status;
}

static ferry_status run_builtin(int argc, char **argv, ferry_error *error) {
    const char *word = argv[0];
    if (strcmp(word, "--version") == 0 || strcmp(word, "version") == 0) {
        printf("ferry %s\n", ferry_version());
        return FERRY_OK;
    }
    if (strcmp(word, "--help") != 0 && strcmp(word, "-h") != 0 && strcmp(word, "help") != 0)
        return FAIL(error, USAGE_ERROR, "unknown command \"%s\"", word);
    const command *topic = argc > 1 ? find_command(argv[1]) : NULL;
    if (topic)
        print_help(topic);
    else
        print_overview(stdout);
    return FERRY_OK;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    signal(SIGXFSZ, SIG_IGN); /* so that a file size limit is an error like a full disk */
    ferry_error error = {0};
    const command *chosen = find_command(argv[1]);
    ferry_status status = chosen ? run_command(chosen, argc - 1, argv + 1, &error)
                                 : run_builtin(argc - 1, argv + 1, &error);
    if (status == FERRY_OK && (fflush(stdout) != 0 || ferror(stdout)))
        status = FAIL(&error, FERRY_IO_ERROR, "cannot write the results: %s", strerror(errno));
    if (status == FERRY_OK)
        return 0;

    print_message("ferry: ", error.message);
    if (status != USAGE_ERROR)
        return EXIT_FAILED;
    fprintf(stderr, "Try `ferry %s%s--help`.\n", chosen ? chosen->name : "", chosen ? " " : "");
    return EXIT_USAGE;
}
