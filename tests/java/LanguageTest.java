import static ferry.FerryException.Status.*;
import static org.junit.Assert.*;

import ferry.*;
import java.io.File;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.junit.Test;

/** The toy gives one answer to any message of two letters, and to any prompt of eight. */
public class LanguageTest {
    private static final String ANSWER = "na\u00EFve";

    private static LanguageModel toy() {
        try (Model model = Model.open(Fixtures.file("1.litertlm"))) {
            return new LanguageModel(model, Fixtures.oneThread());
        }
    }

    @Test
    public void aChatStreamsWholeCharactersAndKeepsItsCache() {
        try (LanguageModel toy = toy()) {
            List<String> pieces = new ArrayList<>();
            Generation how = new Generation();
            Reply reply = toy.chat("hi", how, pieces::add);
            assertEquals(ANSWER, reply.text);
            assertEquals(Reply.Ending.STOP, reply.ending);
            assertEquals(Arrays.asList(ANSWER.split("")), pieces);
            assertEquals(reply.promptTokens.length + reply.tokens.length,
                         toy.chat("so").reusedTokens);
            Fixtures.assertFails(OVER_LIMIT, "cache holds",
                                 () -> toy.chat(new String(new char[toy.getCapacity()])));
            toy.reset();
            how.stops = Arrays.asList("\u00EFv");
            how.topK = 5;
            assertEquals("na", toy.chat("hi", how).text);
            how.maxTokens = 1;
            assertEquals(Reply.Ending.MAX_TOKENS, toy.generate("12345678", how).ending);
            how.temperature = -1f;
            Fixtures.assertFails(BAD_ARGUMENT, "temperature", () -> toy.generate("12345678", how));
        }
    }

    @Test
    public void theTokenizerSeesTrueUtf8() {
        try (LanguageModel toy = toy()) {
            int[] bytes = toy.encode("\0" + Fixtures.SHIP);
            assertEquals(5, bytes.length);
            assertEquals("\0" + Fixtures.SHIP, toy.decode(bytes));
        }
    }

    @Test
    public void aListenerMayCancelThrowOrClose() {
        LanguageModel toy = toy();
        Generation how = new Generation();
        Reply reply = toy.generate("12345678", how, piece -> toy.cancel());
        assertEquals("n", reply.text);
        assertEquals(Reply.Ending.CALLER, reply.ending);
        assertThrows(IllegalStateException.class,
                     () -> toy.generate("12345678", how, piece -> toy.reset()));
        assertEquals(ANSWER, toy.generate("12345678", how).text);
        assertEquals("n", toy.generate("12345678", how, piece -> toy.close()).text);
        assertThrows(IllegalStateException.class, () -> toy.chat("hi"));
    }

    @Test
    public void anAdapterRecitesTheChatThatItLearned() {
        List<Message> chat =
            Arrays.asList(new Message("user", "hi"), new Message("assistant", "ahoy"));
        File adapter = Fixtures.file("ahoy.safetensors");
        Training training = new Training();
        training.loraRank = 8;
        training.learningRate = 0.01f;
        try (Model model = Model.open(Fixtures.file("attending.litertlm"))) {
            Fixtures.assertFails(
                IO_ERROR, "absent",
                ()
                    -> new LanguageTrainer(model, new Corpus().addFile(Fixtures.file("absent")),
                                           training));
            try (LanguageTrainer trainer =
                     new LanguageTrainer(model, new Corpus().addChat(chat), training,
                                         Fixtures.oneThread(), new TextOptions())) {
                Fit fit = new Fit();
                fit.epochs = 60;
                trainer.fit(fit);
                trainer.exportAdapter(adapter);
            }
            Generation how = new Generation();
            how.maxTokens = 4;
            try (Model adapted = model.adapt(adapter);
                 LanguageModel tuned = new LanguageModel(adapted, Fixtures.oneThread())) {
                assertEquals("ahoy", tuned.chat("hi", how).text);
            }
        }
    }
}
