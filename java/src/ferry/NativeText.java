package ferry;

/** libferry_text_jni, which only an app that uses a language model loads. */
final class NativeText {
    static {
        System.loadLibrary("ferry_text_jni");
    }

    private NativeText() {
    }

    static long create(Model model, TextOptions text, Options options) {
        try (Handle.Turn turn = model.handle.enter(model)) {
            return create(turn.pointer(), options.texts(), options.numbers(),
                          Utf8.name(text.tokenizerFile), text.capacity,
                          Utf8.name(text.templateVariables));
        }
    }

    private static native long create(long model, byte[][] texts, long[] numbers, byte[] tokenizer,
                                      int capacity, byte[] variables);
    static native void destroy(long text);
    static native void cancel(long text);
    static native void reset(long text);
    static native int capacity(long text);
    static native int[] encode(long text, byte[] utf8);
    static native byte[] decode(long text, int[] tokens);
    static native void addMessage(long text, byte[] role, byte[] content);
    static native Reply reply(long text, byte[] prompt, boolean isChat, double[] how, long seed,
                              byte[][] stops, Native.Listener listener);

    static native long corpusCreate(long text);
    static native void corpusDestroy(long corpus);
    static native void corpusAddText(long corpus, byte[] utf8);
    static native void corpusAddChat(long corpus, byte[][] roles, byte[][] contents);
    static native void corpusAddFile(long corpus, byte[] path);
    static native long corpusCut(long corpus, long session);
    static native long trainerCreate(long text, long corpus, int length, double[] training,
                                     long seed, byte[] trainable);
}
