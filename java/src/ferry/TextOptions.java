package ferry;

/** As in ferry_text_options. What is left null or 0 takes its default. */
public final class TextOptions {
    /** For a bare .tflite: a tokenizer.json, a SentencePiece model, or their folder. */
    public String tokenizerFile;
    /** The most tokens to hold. By default, what the model's cache has room for. */
    public int capacity;
    /** A JSON object for the chat template, such as {"enable_thinking": false}. */
    public String templateVariables;
}
