#include "option_table.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

/* What getopt_long() returns for a positional argument, and for row 0 of the table. */
enum { POSITIONAL = 1, FIRST_ROW = 256 };

typedef struct parser {
    unsigned groups;
    const char *operand;
    settings *parsed;
    const option_row *previous;       /* the option just before this argument */
    const option_row *needs_training; /* the first that means nothing without --train */
} parser;

static const option_row *find_row(int code, unsigned groups) {
    if (code >= FIRST_ROW)
        return &option_table[code - FIRST_ROW];
    for (size_t i = 0; i < option_count; i++)
        if (option_table[i].letter == code && (option_table[i].groups & groups))
            return &option_table[i];
    return NULL;
}

/* After the model, more files continue a list, as in `--target a.npy b.npy`. */
static ferry_status take_positional(parser *p, const char *text, ferry_error *error) {
    if (p->operand && !p->parsed->operand) {
        p->parsed->operand = text;
        p->previous = NULL;
        return FERRY_OK;
    }
    if (p->previous && p->previous->kind == VALUE_LIST)
        return parse_option_value(p->previous, text, p->parsed, error);
    return FAIL(error, USAGE_ERROR, "unexpected argument \"%s\"%s", text,
                p->groups & FOR_INPUTS ? "; an input needs -i in front of it" : "");
}

static ferry_status take_argument(parser *p, int code, const char *word, ferry_error *error) {
    if (code == POSITIONAL)
        return take_positional(p, optarg, error);
    if (code == ':')
        return FAIL(error, USAGE_ERROR, "%s needs a value", word);
    const option_row *row = find_row(code, p->groups);
    if (!row && optopt >= FIRST_ROW)
        return FAIL(error, USAGE_ERROR, "--%s takes no value", find_row(optopt, p->groups)->name);
    if (!row)
        return FAIL(error, USAGE_ERROR, "unknown option %s", word);
    if (row->groups == FOR_TRAINING && !p->needs_training)
        p->needs_training = row;
    p->previous = row;
    p->parsed->has_seed |= row->kind == VALUE_SEED;
    return parse_option_value(row, optarg, p->parsed, error);
}

static ferry_status take_arguments(parser *p, int argc, char **argv, ferry_error *error) {
    struct option *options = allocate(option_count + 1, sizeof *options);
    char *letters = allocate(2 * option_count + 3, 1);
    struct option *option = options;
    char *letter = stpcpy(letters, "-:");
    for (size_t i = 0; i < option_count; i++) {
        const option_row *row = &option_table[i];
        if (!(row->groups & p->groups))
            continue;
        *option++ = (struct option){row->name, row->placeholder ? required_argument : no_argument,
                                    NULL, FIRST_ROW + (int)i};
        if (row->letter)
            *letter++ = row->letter;
        if (row->letter && row->placeholder)
            *letter++ = ':';
    }
    ferry_status status = FERRY_OK;
    while (status == FERRY_OK) {
        const char *word = argv[optind];
        int code = getopt_long(argc, argv, letters, options, NULL);
        if (code == -1)
            break;
        status = take_argument(p, code, word, error);
    }
    while (status == FERRY_OK && optind < argc)
        status = take_positional(p, argv[optind++], error);
    free(options);
    free(letters);
    return status;
}

static ferry_status check_combination(const parser *p, ferry_error *error) {
    const settings *s = p->parsed;
    if (p->operand && !s->operand)
        return FAIL(error, USAGE_ERROR, "%s is missing", p->operand);
    if (s->json && s->dot)
        return FAIL(error, USAGE_ERROR, "give --json or --dot, not both");
    if (s->top_p > 1)
        return FAIL(error, USAGE_ERROR, "--top-p takes a number from 0 to 1, such as 0.9");
    if (p->needs_training && !s->train)
        return FAIL(error, USAGE_ERROR, "--%s needs --train", p->needs_training->name);
    if (s->train && s->shapes.count)
        return FAIL(error, USAGE_ERROR, "with --train, give --batch or data instead of --shape");
    if (s->validation_split > 0 && s->validation_inputs.count)
        return FAIL(error, USAGE_ERROR, "give --val-split or --val-input, not both");
    if (s->validation_targets.count && !s->validation_inputs.count)
        return FAIL(error, USAGE_ERROR, "--val-target needs --val-input");
    if ((s->patience || s->restore_best) && s->epochs != 0 && s->validation_split == 0 &&
        !s->validation_inputs.count && !s->validation_texts.count)
        return FAIL(error, USAGE_ERROR, "--%s needs --val-split, --val-input or --val-text",
                    s->patience ? "patience" : "restore-best");
    if ((s->monitor || s->min_delta > 0) && !s->patience && !s->restore_best)
        return FAIL(error, USAGE_ERROR,
                    "--monitor and --min-delta need --patience or --restore-best");
    if (s->checkpoint_every && !s->checkpoint)
        return FAIL(error, USAGE_ERROR, "--checkpoint-every needs --checkpoint");
    for (int32_t i = 0; i < s->std.count; i++)
        if (s->std.values[i] == 0)
            return FAIL(error, USAGE_ERROR, "--std divides, so it cannot be 0");
    return FERRY_OK;
}

ferry_status settings_parse(int argc, char **argv, unsigned groups, const char *operand,
                            settings *parsed, ferry_error *error) {
    *parsed = (settings){.groups = groups,
                         .warmup = -1,
                         .top_k = -1,
                         .decode = -1,
                         .temperature = -1,
                         .top_p = -1,
                         .learning_rate = -1,
                         .momentum = -1,
                         .weight_decay = -1,
                         .lora_alpha = -1,
                         .epochs = -1,
                         .train = groups & FOR_TRAIN};
    parser p = {.groups = groups, .operand = operand, .parsed = parsed};
    ferry_status status = take_arguments(&p, argc, argv, error);
    if (parsed->help)
        return FERRY_OK;
    return status == FERRY_OK ? check_combination(&p, error) : status;
}

void settings_release(settings *parsed) {
    for (size_t i = 0; i < option_count; i++)
        if (option_table[i].kind == VALUE_LIST)
            free(((string_list *)((char *)parsed + option_table[i].offset))->items);
}

void print_options(FILE *stream, unsigned groups) {
    enum { HELP_COLUMN = 38 };
    for (size_t i = 0; i < option_count; i++) {
        const option_row *row = &option_table[i];
        if (!(row->groups & groups))
            continue;
        int width =
            row->letter ? fprintf(stream, "  -%c, ", row->letter) : fprintf(stream, "      ");
        width += fprintf(stream, "--%s %s", row->name, option_placeholder(row).text);
        fprintf(stream, "%*s%s\n", HELP_COLUMN - width, "", row->help);
    }
}
