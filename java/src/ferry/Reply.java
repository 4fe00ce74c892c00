package ferry;

/** What a language model wrote. */
public final class Reply {
    /** Why it ended, in the order of ferry_ending. */
    public enum Ending { STOP, MAX_TOKENS, CAPACITY, CALLER }

    public final String text;
    public final int[] promptTokens, tokens;
    public final Ending ending;
    /** Of the prompt, which the cache held already. */
    public final int reusedTokens;
    /** Until the first token was chosen, and from then until the last was. */
    public final double firstTokenMs, decodeMs;

    /** Called from C. */
    Reply(byte[] text, int[] promptTokens, int[] tokens, int ending, int reusedTokens,
          double firstTokenMs, double decodeMs) {
        this.text = Utf8.decode(text);
        this.promptTokens = promptTokens;
        this.tokens = tokens;
        this.ending = Ending.values()[ending - 1];
        this.reusedTokens = reusedTokens;
        this.firstTokenMs = firstTokenMs;
        this.decodeMs = decodeMs;
    }
}
