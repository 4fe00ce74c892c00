package ferry;

import java.io.File;
import java.util.ArrayList;
import java.util.List;
import java.util.function.LongConsumer;

/** Documents for a {@link LanguageTrainer}, which reads them when it is made. */
public final class Corpus {
    /** Each adds a document to a ferry_corpus. */
    final List<LongConsumer> documents = new ArrayList<>();

    /** The most tokens in a sample: by default 256 for text, and 2048 for chats. */
    public int length;

    public Corpus addText(String text) {
        byte[] utf8 = Utf8.encode(text);
        documents.add(corpus -> NativeText.corpusAddText(corpus, utf8));
        return this;
    }

    /** Only the assistant's turns are learned. */
    public Corpus addChat(List<Message> messages) {
        Message[] turns = messages.toArray(new Message[0]);
        byte[][] roles = new byte[turns.length][], contents = new byte[turns.length][];
        for (int i = 0; i < turns.length; i++) {
            roles[i] = Utf8.name(turns[i].role.toString());
            contents[i] = Utf8.encode(turns[i].content);
        }
        documents.add(corpus -> NativeText.corpusAddChat(corpus, roles, contents));
        return this;
    }

    /** Plain text, or JSON lines that each have "messages" or "text". */
    public Corpus addFile(File file) {
        byte[] path = Native.path(file);
        documents.add(corpus -> NativeText.corpusAddFile(corpus, path));
        return this;
    }
}
