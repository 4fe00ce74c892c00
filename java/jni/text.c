/* ferry.NativeText. */
#include "call.h"

#include <ferry/corpus.h>

static jlong create(JNIEnv *env, jclass type, jlong model, jobjectArray texts, jlongArray numbers,
                    jbyteArray tokenizer, jint capacity, jbyteArray variables) {
    BEGIN_CALL(c, env);
    ferry_text *text = NULL;
    ferry_options options = call_options(&c, texts, numbers);
    ferry_text_options text_options = FERRY_TEXT_OPTIONS(.capacity = capacity);
    text_options.tokenizer_file = call_string(&c, tokenizer).data;
    text_options.template_variables = call_string(&c, variables).data;
    if (call_ok(&c))
        ferry_text_create(pointer_of(model), &options, &text_options, &text, &c.error);
    call_end(&c);
    return address_of(text);
}

static void destroy(JNIEnv *env, jclass type, jlong text) {
    ferry_text_destroy(pointer_of(text));
}

static void cancel(JNIEnv *env, jclass type, jlong text) {
    ferry_text_cancel(pointer_of(text));
}

static void reset(JNIEnv *env, jclass type, jlong text) {
    ferry_text_reset(pointer_of(text));
}

static jint capacity_of(JNIEnv *env, jclass type, jlong text) {
    return ferry_text_describe(pointer_of(text))->capacity;
}

static jintArray encode(JNIEnv *env, jclass type, jlong text, jbyteArray utf8) {
    BEGIN_CALL(c, env);
    ferry_tokens tokens = {0};
    ferry_string given = call_string(&c, utf8);
    if (call_ok(&c))
        ferry_text_encode(pointer_of(text), given.data, given.bytes, 0, &tokens, &c.error);
    jintArray made = call_new_ints(&c, tokens.ids, tokens.count);
    call_end(&c);
    return made;
}

static jbyteArray decode(JNIEnv *env, jclass type, jlong text, jintArray ids) {
    BEGIN_CALL(c, env);
    ferry_string utf8 = {0};
    ferry_tokens tokens = {call_ints(&c, ids), call_length(&c, ids)};
    if (call_ok(&c))
        ferry_text_decode(pointer_of(text), tokens, 0, &utf8, &c.error);
    jbyteArray made = call_new_bytes(&c, utf8.data, utf8.bytes);
    call_end(&c);
    return made;
}

static void add_message(JNIEnv *env, jclass type, jlong text, jbyteArray role, jbyteArray content) {
    BEGIN_CALL(c, env);
    ferry_message message = {call_string(&c, role).data, call_string(&c, content)};
    if (call_ok(&c))
        ferry_text_add_message(pointer_of(text), message, &c.error);
    call_end(&c);
}

typedef struct audience {
    call *call;
    jobject listener;
} audience;

static bool tell(void *user, const char *utf8, size_t bytes) {
    const audience *to = user;
    return call_listener(to->call, to->listener, call_new_bytes(to->call, utf8, bytes));
}

/* From Generation.numbers(). */
static ferry_sampling read_sampling(ferry_sampling sampling, const double *number, jlong seed) {
    sampling.temperature = number[1] != 0 ? (float)number[2] : sampling.temperature;
    sampling.top_k = number[3] != 0 ? (int32_t)number[4] : sampling.top_k;
    sampling.top_p = number[5] != 0 ? (float)number[6] : sampling.top_p;
    sampling.seed = number[7] != 0 ? (uint64_t)seed : sampling.seed;
    return sampling;
}

static ferry_status answer(ferry_text *text, ferry_string prompt, bool is_chat,
                           const ferry_generation *how, const ferry_reply **reply,
                           ferry_error *error) {
    ferry_tokens tokens;
    if (is_chat)
        return ferry_text_chat(text, prompt.data, prompt.bytes, how, reply, error);
    FERRY_TRY(ferry_text_encode(text, prompt.data, prompt.bytes,
                                FERRY_TEXT_START | FERRY_TEXT_PROMPT, &tokens, error));
    return ferry_text_generate(text, tokens, how, reply, error);
}

static jobject new_reply(call *c, const ferry_reply *reply) {
    jbyteArray text = call_new_bytes(c, reply->text.data, reply->text.bytes);
    jintArray prompt = call_new_ints(c, reply->prompt.ids, reply->prompt.count);
    jintArray tokens = call_new_ints(c, reply->tokens.ids, reply->tokens.count);
    return call_new_object(c, "ferry/Reply", "([B[I[IIIDD)V", text, prompt, tokens,
                           (jint)reply->ending, reply->reused_tokens, reply->first_token_ms,
                           reply->decode_ms);
}

static jobject write_reply(JNIEnv *env, jclass type, jlong text, jbyteArray utf8, jboolean is_chat,
                           jdoubleArray numbers, jlong seed, jobjectArray stop_list,
                           jobject listener) {
    BEGIN_CALL(c, env);
    const ferry_reply *reply = NULL;
    ferry_string prompt = call_string(&c, utf8);
    const char **stops = call_names(&c, stop_list);
    const double *number = call_doubles(&c, numbers);
    if (number) {
        audience to = {&c, listener};
        ferry_sampling sampling =
            read_sampling(ferry_text_describe(pointer_of(text))->sampling, number, seed);
        answer(pointer_of(text), prompt, is_chat,
               &FERRY_GENERATION(.max_tokens = (int32_t)number[0], .sampling = &sampling,
                                 .stops = stops, .on_text = tell, .user = &to),
               &reply, &c.error);
    }
    jobject made = reply ? new_reply(&c, reply) : NULL;
    call_end(&c);
    return made;
}

static jlong corpus_create(JNIEnv *env, jclass type, jlong text) {
    BEGIN_CALL(c, env);
    ferry_corpus *corpus = NULL;
    ferry_corpus_create(pointer_of(text), &corpus, &c.error);
    call_end(&c);
    return address_of(corpus);
}

static void corpus_destroy(JNIEnv *env, jclass type, jlong corpus) {
    ferry_corpus_destroy(pointer_of(corpus));
}

static void corpus_add_text(JNIEnv *env, jclass type, jlong corpus, jbyteArray utf8) {
    BEGIN_CALL(c, env);
    ferry_string text = call_string(&c, utf8);
    if (call_ok(&c))
        ferry_corpus_add_text(pointer_of(corpus), text.data, text.bytes, &c.error);
    call_end(&c);
}

static void corpus_add_chat(JNIEnv *env, jclass type, jlong corpus, jobjectArray roles,
                            jobjectArray contents) {
    BEGIN_CALL(c, env);
    jsize count = call_length(&c, roles);
    ferry_message *messages = call_allocate(&c, (size_t)count, sizeof *messages);
    for (jsize i = 0; messages && i < count; i++)
        messages[i] =
            (ferry_message){call_string_at(&c, roles, i).data, call_string_at(&c, contents, i)};
    if (call_ok(&c))
        ferry_corpus_add_chat(pointer_of(corpus), messages, count, &c.error);
    call_end(&c);
}

static void corpus_add_file(JNIEnv *env, jclass type, jlong corpus, jbyteArray file) {
    BEGIN_CALL(c, env);
    const char *path = call_string(&c, file).data;
    if (path)
        ferry_corpus_add_file(pointer_of(corpus), path, &c.error);
    call_end(&c);
}

static jlong corpus_cut(JNIEnv *env, jclass type, jlong corpus, jlong session) {
    BEGIN_CALL(c, env);
    const ferry_dataset *data = NULL;
    ferry_corpus_cut(pointer_of(corpus), pointer_of(session), &data, &c.error);
    call_end(&c);
    return address_of(data);
}

static jlong trainer_create(JNIEnv *env, jclass type, jlong text, jlong corpus, jint length,
                            jdoubleArray numbers, jlong seed, jbyteArray trainable) {
    BEGIN_CALL(c, env);
    ferry_session *session = NULL;
    ferry_training training = call_training(&c, numbers, seed, trainable);
    if (call_ok(&c))
        ferry_text_create_trainer(pointer_of(text), &training,
                                  ferry_corpus_length(pointer_of(corpus), length), &session,
                                  &c.error);
    call_end(&c);
    return address_of(session);
}

JNIEXPORT jint JNI_OnLoad(JavaVM *machine, void *reserved) {
    static JNINativeMethod methods[] = {
        NATIVE("create", "(J[[B[J[BI[B)J", create),
        NATIVE("destroy", "(J)V", destroy),
        NATIVE("cancel", "(J)V", cancel),
        NATIVE("reset", "(J)V", reset),
        NATIVE("capacity", "(J)I", capacity_of),
        NATIVE("encode", "(J[B)[I", encode),
        NATIVE("decode", "(J[I)[B", decode),
        NATIVE("addMessage", "(J[B[B)V", add_message),
        NATIVE("reply", "(J[BZ[DJ[[BLferry/Native$Listener;)Lferry/Reply;", write_reply),
        NATIVE("corpusCreate", "(J)J", corpus_create),
        NATIVE("corpusDestroy", "(J)V", corpus_destroy),
        NATIVE("corpusAddText", "(J[B)V", corpus_add_text),
        NATIVE("corpusAddChat", "(J[[B[[B)V", corpus_add_chat),
        NATIVE("corpusAddFile", "(J[B)V", corpus_add_file),
        NATIVE("corpusCut", "(JJ)J", corpus_cut),
        NATIVE("trainerCreate", "(JJI[DJ[B)J", trainer_create),
    };
    return register_natives(machine, "ferry/NativeText", methods, sizeof methods / sizeof *methods)
               ? JNI_VERSION_1_6
               : JNI_ERR;
}
