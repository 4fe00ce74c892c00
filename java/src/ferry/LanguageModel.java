package ferry;

import java.util.function.Consumer;

/**
 * A language model with its tokenizer, its cache and one conversation.
 *
 * <p>A listener gets a reply as it grows, in whole characters, on the thread that asked. It may
 * cancel or close the model, but make no other call on it. An exception from it ends the reply, and
 * is thrown on.
 */
public final class LanguageModel implements AutoCloseable {
    private final Handle handle;

    public LanguageModel(Model model) {
        this(model, new Options());
    }

    public LanguageModel(Model model, Options options) {
        this(model, options, new TextOptions());
    }

    public LanguageModel(Model model, Options options, TextOptions text) {
        handle = new Handle(this, NativeText.create(model, text, options), NativeText::destroy,
                            NativeText::cancel, model.source);
    }

    /** The most tokens that a prompt and its reply may have. */
    public int getCapacity() {
        try (Handle.Turn turn = handle.enter(this)) {
            return NativeText.capacity(turn.pointer());
        }
    }

    public int[] encode(String text) {
        try (Handle.Turn turn = handle.enter(this)) {
            return NativeText.encode(turn.pointer(), Utf8.encode(text));
        }
    }

    public String decode(int[] tokens) {
        try (Handle.Turn turn = handle.enter(this)) {
            return Utf8.decode(NativeText.decode(turn.pointer(), tokens.clone()));
        }
    }

    private Reply reply(String prompt, boolean isChat, Generation how, Consumer<String> listener) {
        Native.Listener relay = piece -> {
            if (listener != null)
                listener.accept(Utf8.decode(piece));
            return !handle.isStopped();
        };
        try (Handle.Turn turn = handle.enter(this)) {
            return NativeText.reply(turn.pointer(), Utf8.encode(prompt), isChat, how.numbers(),
                                    how.seed == null ? 0 : how.seed, Utf8.names(how.stops), relay);
        }
    }

    public Reply chat(String message) {
        return chat(message, new Generation());
    }

    public Reply chat(String message, Generation how) {
        return chat(message, how, null);
    }

    /** Adds the user's message and the model's reply to the conversation. */
    public Reply chat(String message, Generation how, Consumer<String> listener) {
        return reply(message, true, how, listener);
    }

    public Reply generate(String prompt, Generation how) {
        return generate(prompt, how, null);
    }

    /** Continues plain text after the start token, without any template. */
    public Reply generate(String prompt, Generation how, Consumer<String> listener) {
        return reply(prompt, false, how, listener);
    }

    /** Adds to the conversation without a reply, as for a system prompt or a saved turn. */
    public void addMessage(Message message) {
        try (Handle.Turn turn = handle.enter(this)) {
            NativeText.addMessage(turn.pointer(), Utf8.name(message.role),
                                  Utf8.encode(message.content));
        }
    }

    /** Forgets the conversation, and empties the cache. */
    public void reset() {
        try (Handle.Turn turn = handle.enter(this)) {
            NativeText.reset(turn.pointer());
        }
    }

    /** From any thread: the reply in progress soon returns as far as it has come. */
    public void cancel() {
        handle.cancel();
    }

    /** From any thread: cancels the reply in progress, and waits until it has ended. */
    @Override
    public void close() {
        handle.close();
    }
}
