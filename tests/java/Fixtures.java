import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import ferry.FerryException;
import ferry.Model;
import ferry.Options;
import ferry.Session;
import java.io.File;
import org.junit.function.ThrowingRunnable;

/** The models of write_models and write_toys. */
final class Fixtures {
    static final String SHIP = "\uD83D\uDEA2";

    private Fixtures() {
    }

    static File file(String name) {
        return new File(System.getProperty("models"), name);
    }

    static Options oneThread() {
        Options options = new Options();
        options.backends = "cpu";
        options.threads = 1;
        return options;
    }

    static Session session(String name) {
        try (Model model = Model.open(file(name))) {
            return new Session(model, oneThread());
        }
    }

    static void assertFails(FerryException.Status status, String cause, ThrowingRunnable call) {
        FerryException thrown = assertThrows(FerryException.class, call);
        assertEquals(thrown.getMessage(), status, thrown.getStatus());
        assertTrue(thrown.getMessage(), thrown.getMessage().contains(cause));
    }

    static void assertLinear(Session session) {
        session.setInput(0, new float[] {1, 2, 3});
        session.run();
        assertArrayEquals(new float[] {24, 19}, session.getFloats(0), 0);
    }
}
