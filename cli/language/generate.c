/* ferry generate: one reply to a prompt, or a chat on a terminal. */
#include "commands/commands.h"
#include "language/speaker.h"
#include "text/format.h"
#include "text/json.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

enum { MOST_PROMPT_BYTES = 64 << 20 };

typedef struct talk {
    const settings *given;
    ferry_text *text;
    ferry_sampling sampling;
    ferry_generation how;
    const char **stops;
    bool is_terminal, ends_line;
} talk;

static _Atomic(ferry_text *) text_to_cancel;
static volatile sig_atomic_t was_interrupted;

static void on_interrupt(int number) {
    (void)number;
    was_interrupted = true;
    ferry_text_cancel(text_to_cancel);
}

/* Ctrl-C ends a reply. At any other time it ends the command, as usual. */
static void catch_interrupt(ferry_text *text) {
    static struct sigaction usual;
    text_to_cancel = text;
    if (!text) {
        sigaction(SIGINT, &usual, NULL);
        return;
    }
    was_interrupted = false;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = SA_RESTART},
              &usual);
}

/* A terminal would obey the control characters that a model writes. */
static bool show(void *user, const char *utf8, size_t bytes) {
    talk *self = user;
    for (size_t i = 0; i < bytes; i++) {
        unsigned char byte = (unsigned char)utf8[i];
        bool is_wide_control = byte == 0xC2 && (unsigned char)utf8[i + 1] < 0xA0;
        bool is_control = (byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7F;
        if (self->is_terminal && (is_control || is_wide_control))
            printf("\\x%02x", is_wide_control ? (unsigned char)utf8[++i] : byte);
        else
            putchar(byte);
    }
    self->ends_line = utf8[bytes - 1] == '\n';
    return fflush(stdout) == 0 && !was_interrupted;
}

static ferry_sampling sampling_for(const settings *given, ferry_sampling sampling) {
    bool narrows = given->top_k >= 0 || given->top_p >= 0;
    if (given->temperature >= 0)
        sampling.temperature = given->temperature;
    else if (narrows && sampling.temperature == 0)
        sampling.temperature = 1;
    if (given->top_k >= 0)
        sampling.top_k = given->top_k;
    if (given->top_p >= 0)
        sampling.top_p = given->top_p;
    if (given->top_p == 0) /* to the library, that keeps all */
        sampling.top_k = 1;
    if (given->has_seed)
        sampling.seed = given->seed;
    return sampling;
}

static void print_json(const ferry_reply *reply) {
    static const char *const endings[] = {"", "stop", "max_tokens", "capacity", "interrupt"};
    json_print(json_pack("{so so ss% ss}", "prompt_tokens",
                         json_of_integers(reply->prompt.ids, reply->prompt.count), "tokens",
                         json_of_integers(reply->tokens.ids, reply->tokens.count), "text",
                         reply->text.data, reply->text.bytes, "ending", endings[reply->ending]));
}

static ferry_status make_reply(talk *self, ferry_string prompt, const ferry_reply **reply,
                               ferry_error *error) {
    if (!self->given->raw)
        return ferry_text_chat(self->text, prompt.data, prompt.bytes, &self->how, reply, error);
    ferry_tokens tokens;
    FERRY_TRY(ferry_text_encode(self->text, prompt.data, prompt.bytes,
                                FERRY_TEXT_CONTROLS | FERRY_TEXT_PROMPT, &tokens, error));
    return ferry_text_generate(self->text, tokens, &self->how, reply, error);
}

/* A zero must follow the text. */
static bool is_utf8(ferry_string text) {
    for (size_t at = 0; at < text.bytes; at += utf8_length(text.data + at))
        if (!utf8_length(text.data + at))
            return false;
    return true;
}

static ferry_status answer(talk *self, ferry_string prompt, ferry_error *error) {
    const ferry_reply *reply = NULL;
    self->ends_line = false;
    if (!is_utf8(prompt))
        warning("the prompt is not UTF-8, so the model gets U+FFFD for some of its bytes");
    catch_interrupt(self->text);
    ferry_status status = make_reply(self, prompt, &reply, error);
    catch_interrupt(NULL);
    FERRY_TRY(status);
    if (self->given->json)
        print_json(reply);
    else if (!self->ends_line)
        putchar('\n');
    fflush(stdout);
    if (reply->ending == FERRY_ENDED_BY_CAPACITY)
        warning("the reply is cut short, as the model's cache of %d tokens is full",
                ferry_text_describe(self->text)->capacity);
    return FERRY_OK;
}

static ferry_status start_over(talk *self, ferry_error *error) {
    const char *system = self->given->system;
    ferry_text_reset(self->text);
    return system ? ferry_text_add_message(
                        self->text, (ferry_message){"system", {system, strlen(system)}}, error)
                  : FERRY_OK;
}

static bool is_command(const char *line, const char *name) {
    line += strspn(line, " \t");
    size_t length = strlen(name);
    return strncasecmp(line, name, length) == 0 && !line[length + strspn(line + length, " \t")];
}

static ferry_status chat(talk *self, ferry_error *error) {
    fputs("Ctrl-C stops a reply, /new starts over, and Ctrl-D leaves.\n", stderr);
    char *line = NULL;
    size_t room = 0;
    ferry_status status = FERRY_OK;
    while (status == FERRY_OK && !ferror(stdout)) {
        fputs("\n> ", stderr);
        if (getline(&line, &room, stdin) < 0)
            break;
        line[strcspn(line, "\r\n")] = '\0';
        if (is_command(line, "/new"))
            status = start_over(self, error);
        else if (!is_command(line, ""))
            status = answer(self, (ferry_string){line, strlen(line)}, error);
        if (status == FERRY_OVER_LIMIT) {
            print_message("ferry: ", error->message);
            status = FERRY_OK;
        }
    }
    free(line);
    fputc('\n', stderr);
    return status;
}

/* What an editor or `echo` adds is no part of a message. A raw prompt stays as it is. */
static size_t tidy_message(char *text, size_t bytes) {
    size_t mark = strlen(BYTE_ORDER_MARK), kept = 0;
    for (size_t i = bytes >= mark && memcmp(text, BYTE_ORDER_MARK, mark) == 0 ? mark : 0; i < bytes;
         i++)
        if (text[i] != '\r' || (i + 1 < bytes && text[i + 1] != '\n'))
            text[kept++] = text[i] == '\r' ? '\n' : text[i];
    while (kept && text[kept - 1] == '\n')
        kept--;
    return kept;
}

static ferry_status answer_piped(talk *self, ferry_error *error) {
    char *text = malloc(MOST_PROMPT_BYTES + 1); /* only the pages that are read cost memory */
    if (!text)
        return FAIL(error, FERRY_NO_MEMORY, "out of memory");
    size_t bytes = fread(text, 1, MOST_PROMPT_BYTES + 1, stdin);
    ferry_status status = FERRY_OK;
    if (ferror(stdin))
        status = FAIL(error, FERRY_IO_ERROR, "cannot read the prompt from standard input");
    else if (bytes > MOST_PROMPT_BYTES)
        status =
            FAIL(error, FERRY_OVER_LIMIT, "the prompt is longer than %d bytes", MOST_PROMPT_BYTES);
    else if (bytes >= 2 && (memcmp(text, "\xFF\xFE", 2) == 0 || memcmp(text, "\xFE\xFF", 2) == 0))
        status = FAIL(error, FERRY_BAD_DATA, "the prompt is UTF-16; save it as UTF-8");
    if (status == FERRY_OK && !self->given->raw)
        bytes = tidy_message(text, bytes);
    if (status == FERRY_OK) {
        text[bytes] = '\0';
        status =
            bytes ? answer(self, (ferry_string){text, bytes}, error)
                  : FAIL(error, USAGE_ERROR, "standard input is empty, and there is no --prompt");
    }
    free(text);
    return status;
}

static ferry_status converse(talk *self, ferry_error *error) {
    const settings *given = self->given;
    const ferry_text_info *info = ferry_text_describe(self->text);
    if (!info->has_tokenizer)
        return FAIL(error, USAGE_ERROR, "%s holds no tokenizer; give one with --tokenizer",
                    given->operand);
    if (given->raw && given->system)
        return FAIL(error, USAGE_ERROR, "give --raw or --system, not both");
    self->sampling = sampling_for(given, info->sampling);
    self->stops = allocate(given->stops.count + 1, sizeof *self->stops);
    for (size_t i = 0; i < given->stops.count; i++)
        self->stops[i] = given->stops.items[i];
    self->how =
        FERRY_GENERATION(.max_tokens = given->max_tokens, .sampling = &self->sampling,
                         .stops = self->stops, .on_text = given->json ? NULL : show, .user = self);
    FERRY_TRY(start_over(self, error));
    if (!given->prompt && isatty(STDIN_FILENO))
        return chat(self, error);
    FERRY_TRY(given->prompt
                  ? answer(self, (ferry_string){given->prompt, strlen(given->prompt)}, error)
                  : answer_piped(self, error));
    return was_interrupted ? FAIL(error, FERRY_CANCELLED, "interrupted") : FERRY_OK;
}

ferry_status command_generate(const settings *given, ferry_error *error) {
    speaker model;
    ferry_status status = speaker_open(given, &model, error);
    talk self = {.given = given, .text = model.text, .is_terminal = isatty(STDOUT_FILENO)};
    if (status == FERRY_OK)
        status = converse(&self, error);
    free(self.stops);
    speaker_close(&model);
    return status;
}
