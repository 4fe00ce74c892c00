#include "about/messages.h"
#include "format/attachments.h"
#include "format/flat_writer.h"
#include "text/toy/toy.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

enum { ROOM = 1 << 18, HEADER_ROOM = 1024 };

typedef struct part {
    ferry_section_kind kind;
    const char *name;
    file_piece bytes;
} part;

static void *room(void) {
    void *data = calloc(ROOM, 1);
    if (!data)
        abort();
    return data;
}

file_piece toy_tokenizer(void) {
    static const char *const controls[] = {"<pad>", "<s>", "</s>", "<turn>"};
    char *json = room(), *end = stpcpy(json, "{\"added_tokens\": [");
    for (int i = 0; i < TOY_FIRST_BYTE; i++)
        end += sprintf(end, "%s{\"id\": %d, \"content\": \"%s\", \"special\": %s}", i ? "," : "", i,
                       controls[i], i == TOY_TURN ? "false" : "true");
    end =
        stpcpy(end, "], \"pre_tokenizer\": {\"type\": \"ByteLevel\", \"add_prefix_space\": false},"
                    "\"decoder\": {\"type\": \"ByteLevel\"},"
                    "\"model\": {\"type\": \"BPE\", \"merges\": [], \"vocab\": {");
    for (int i = 0; i < TOY_FIRST_BYTE; i++)
        end += sprintf(end, "\"%s\": %d,", controls[i], i);
    for (int byte = 0, moved = 0; byte < 256; byte++) {
        bool is_printable = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
        end += sprintf(end, "\"\\u%04x\": %d%s", is_printable ? byte : 256 + moved++,
                       TOY_FIRST_BYTE + byte, byte < 255 ? "," : "}}}");
    }
    return (file_piece){json, (size_t)(end - json)};
}

static file_piece deflated(file_piece plain) {
    uint8_t *data = room();
    uint64_t length = plain.bytes;
    uLongf bytes = ROOM - sizeof length;
    memcpy(data, &length, sizeof length);
    compress(data + sizeof length, &bytes, plain.data, plain.bytes);
    free((void *)plain.data);
    return (file_piece){data, sizeof length + bytes};
}

static file_piece packed(const void *message) {
    uint8_t *data = room();
    return (file_piece){data, protobuf_c_message_pack(message, data)};
}

#define MESSAGE(name, ...)                                                                         \
    { PROTOBUF_C_MESSAGE_INIT(&stored_##name##_descriptor), __VA_ARGS__ }
#define TOKEN(string) &(stored_token_union)MESSAGE(token_union, .text = (char *)(string))
#define AFFIXES(start) &(stored_affixes)MESSAGE(affixes, start, "</s>\n")
#define TASK_AFFIXES(start) &(stored_task_affixes)MESSAGE(task_affixes, NULL, start, "</s>\n")

static file_piece llm_metadata(const toy *wanted) {
    stored_token_union *stops[] = {TOKEN(".</s>\n"), TOKEN(wanted->stop)};
    stored_role_affixes roles =
        MESSAGE(role_affixes, AFFIXES("<turn>u"), AFFIXES("<turn>a"), AFFIXES("<turn>s"));
    stored_sampler sampler =
        MESSAGE(sampler, .has_type = true, .type = 1, .has_seed = true, .seed = wanted->seed);
    stored_llm_metadata message =
        MESSAGE(llm_metadata, TOKEN("<s>"), wanted->stop ? 2 : 1, stops,
                wanted->jinja ? NULL : &roles, .jinja = (char *)wanted->jinja,
                .pad = TOKEN(wanted->form == TOY_RECURRENT ? "</s>" : "<pad>"),
                .sampler = wanted->seed ? &sampler : NULL);
    return packed(&message);
}

static file_piece task_metadata(void) {
    stored_task_role_affixes roles = MESSAGE(task_role_affixes, TASK_AFFIXES("<turn>u"),
                                             TASK_AFFIXES("<turn>a"), TASK_AFFIXES("<turn>s"));
    stored_llm_parameters message =
        MESSAGE(llm_parameters, .n_stops = 1, .stops = (char *[]){"</s>"}, .start = "<s>",
                .affixes = &roles);
    return packed(&message);
}

static file_piece executor_metadata(void) {
    stored_mask_settings masks = MESSAGE(mask_settings, .has_window = true, .window = TOY_WINDOW);
    stored_llm_executor llm = MESSAGE(llm_executor, .masks = &masks);
    stored_executor_metadata message = MESSAGE(executor_metadata, &llm);
    return packed(&message);
}

static flat_ref one_field(flat_writer *out, int32_t slot, flat_ref value) {
    flat_fields fields = {0};
    flat_set_ref(&fields, slot, value);
    return flat_write_table(out, &fields);
}

static flat_ref section_entry(flat_writer *out, const part *from, size_t begin) {
    flat_fields item = {0}, entry = {0};
    flat_set_ref(&item, 0, flat_write_text(out, "model_type"));
    flat_set(&item, 1, 1, 9);
    flat_set_ref(&item, 2, one_field(out, 0, flat_write_text(out, from->name)));
    flat_set_ref(&entry, 0, flat_write_refs(out, (flat_ref[]){flat_write_table(out, &item)}, 1));
    flat_set(&entry, 1, 8, begin);
    flat_set(&entry, 2, 8, begin + from->bytes.bytes);
    flat_set(&entry, 3, 1, from->kind);
    return flat_write_table(out, &entry);
}

static file_piece litertlm_of(const part *parts, size_t count) {
    uint8_t *file = room();
    flat_writer out = {.allocator = allocator_or_default(NULL)};
    flat_ref entries[8];
    size_t end = HEADER_ROOM;
    for (size_t i = 0; i < count; i++) {
        end = align_up(end, 16);
        entries[i] = section_entry(&out, &parts[i], end);
        memcpy(file + end, parts[i].bytes.data, parts[i].bytes.bytes);
        end += parts[i].bytes.bytes;
    }
    flat_ref sections = one_field(&out, 0, flat_write_refs(&out, entries, count));
    file_piece header = flat_finish(&out, one_field(&out, 1, sections), "\0\0\0");
    uint64_t header_end = 32 + header.bytes;
    memcpy(file, "LITERTLM\1", sizeof "LITERTLM\1");
    memcpy(file + 24, &header_end, sizeof header_end);
    memcpy(file + 32, header.data, header.bytes);
    flat_writer_release(&out);
    return (file_piece){file, end};
}

/* MediaPipe's own start with zeros. */
static file_piece task_of(const part *parts, size_t count) {
    attachment files[8];
    for (size_t i = 0; i < count; i++)
        files[i] = (attachment){parts[i].name, parts[i].bytes};
    draft to = {.descriptor = memfd_create("toy", MFD_CLOEXEC)};
    draft_append(&to, "\0\0\0", 4);
    void *file = room();
    if (attachments_write(&(attachments){.added = {files, (int32_t)count}},
                          &(model_copier){.to = &to}, NULL) != FERRY_OK ||
        pread(to.descriptor, file, ROOM, 0) != (ssize_t)to.bytes)
        abort();
    close(to.descriptor);
    return (file_piece){file, (size_t)to.bytes};
}

file_piece toy_bundle(const toy *wanted) {
    bool is_task = wanted->is_task;
    part parts[6] = {
        {FERRY_SECTION_MODEL, "TF_LITE_PREFILL_DECODE",
         wanted->decoder.data ? wanted->decoder : toy_decoder(wanted)},
        {FERRY_SECTION_LLM_METADATA, "METADATA", is_task ? task_metadata() : llm_metadata(wanted)},
        {FERRY_SECTION_TOKENIZER_JSON, "TOKENIZER_MODEL",
         is_task ? toy_tokenizer() : deflated(toy_tokenizer())}};
    size_t count = 3;
    if (wanted->form == TOY_RING_CACHE)
        parts[count++] = (part){FERRY_SECTION_EXECUTOR_METADATA, "EXECUTOR", executor_metadata()};
    if (wanted->form == TOY_EMBEDDERS) {
        parts[count++] = (part){FERRY_SECTION_MODEL, "TF_LITE_EMBEDDER", toy_embedder(3)};
        parts[count++] = (part){FERRY_SECTION_MODEL, "TF_LITE_PER_LAYER_EMBEDDER", toy_embedder(2)};
    }
    file_piece file = (is_task ? task_of : litertlm_of)(parts, count);
    for (size_t i = 0; i < count; i++)
        free((void *)parts[i].bytes.data);
    return file;
}
