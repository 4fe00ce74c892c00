package ferry;

/** One turn of a chat. */
public final class Message {
    /** "system", "user", "assistant", or another that the model's template knows. */
    public final String role;
    /** It never becomes a control token. */
    public final String content;

    public Message(String role, String content) {
        this.role = role;
        this.content = content;
    }
}
