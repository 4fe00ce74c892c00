import static ferry.FerryException.Status.*;
import static org.junit.Assert.*;

import ferry.*;
import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.file.Files;
import java.util.Arrays;
import org.junit.Test;

public class SessionTest {
    @Test
    public void runsReadAndWriteDirectBuffersInPlace() {
        try (Session session = Fixtures.session("linear.tflite")) {
            FloatBuffer x = session.getInputs().get(0).allocate().asFloatBuffer();
            ByteBuffer y = session.getOutputs().get(0).allocate();
            session.setInput(0, x);
            session.setOutput(0, y);
            for (int a = 0; a < 3; a++) {
                x.put(0, a);
                session.run();
                assertEquals(a + 10, y.getFloat(0), 0);
                assertEquals(20 - a, y.getFloat(4), 0);
            }
            session.setOutput(0, null);
            Fixtures.assertLinear(session);
            assertEquals(12, y.getFloat(0), 0);
        }
    }

    @Test
    public void aBufferCountsFromItsPositionToItsLimit() {
        try (Session session = Fixtures.session("linear.tflite")) {
            FloatBuffer x =
                ByteBuffer.allocateDirect(24).order(ByteOrder.nativeOrder()).asFloatBuffer();
            x.put(new float[] {9, 9, 1, 2, 3, 9}).position(2).limit(5);
            session.setInput(0, x.asReadOnlyBuffer());
            session.run();
            assertArrayEquals(new float[] {24, 19}, session.getFloats(0), 0);
        }
    }

    @Test
    public void whatWouldBeMisreadIsRefused() {
        try (Session session = Fixtures.session("linear.tflite")) {
            Tensor x = session.getInputs().get(0);
            Fixtures.assertFails(BAD_ARGUMENT, "not direct",
                                 () -> session.setInput(0, ByteBuffer.allocate(12)));
            Fixtures.assertFails(BAD_DATA, "nativeOrder",
                                 () -> session.setInput(0, ByteBuffer.allocateDirect(12)));
            Fixtures.assertFails(BAD_DATA, "rewind",
                                 () -> session.setInput(0, x.allocate().put(new byte[12])));
            Fixtures.assertFails(BAD_DATA, "INT32", () -> session.setInput(0, new int[3]));
            Fixtures.assertFails(BAD_DATA, "12 bytes, not 8",
                                 () -> session.setInput(0, new float[2]));
            Fixtures.assertFails(BAD_DATA, "no strings",
                                 () -> session.setInput(0, new String[] {"a"}));
            Fixtures.assertFails(BAD_ARGUMENT, "no input -1",
                                 () -> session.setInput(-1, new float[3]));
            Fixtures.assertFails(BAD_ARGUMENT, "read-only",
                                 () -> session.setOutput(0, x.allocate().asReadOnlyBuffer()));
            Fixtures.assertFails(BAD_ARGUMENT, "no results", () -> session.getFloats(0));
            Fixtures.assertFails(OVER_LIMIT, "axes", () -> session.resizeInput(0, new int[9]));
            Fixtures.assertLinear(session);
            Fixtures.assertFails(BAD_DATA, "INT32", () -> session.getInts(0));
            Fixtures.assertFails(BAD_DATA, "STRING", () -> session.getStrings(0));
        }
    }

    @Test
    public void aResizedInputGivesAResizedOutputAndEndsTheOldResults() {
        try (Session session = Fixtures.session("linear.tflite")) {
            Fixtures.assertLinear(session);
            session.resizeInput(0, 2, 3);
            session.prepare();
            assertArrayEquals(new int[] {2, 2}, session.getOutputs().get(0).getShape());
            Fixtures.assertFails(BAD_ARGUMENT, "no results", () -> session.getFloats(0));
            assertThrows(FerryException.class, session::run);
            session.setInput(0, new float[] {0, 0, 0, 1, 2, 3});
            session.run();
            assertArrayEquals(new float[] {10, 20, 24, 19}, session.getFloats(0), 0);
        }
    }

    @Test
    public void aQuantisedTensorTellsItsScaleAndTakesBytesInAnyOrder() {
        try (Session session = Fixtures.session("quantised.tflite")) {
            Tensor x = session.getInputs().get(0);
            assertEquals(Type.INT8, x.getType());
            assertArrayEquals(new float[] {0.5f}, x.getScales(), 0);
            assertArrayEquals(new int[] {3}, x.getZeroPoints());
            session.setInput(0,
                             ByteBuffer.allocateDirect(4).put(new byte[] {3, 4, -7, 100}).rewind());
            session.run();
            assertEquals(ByteBuffer.wrap(new byte[] {3, 5, -17, 127}), session.getOutput(0));
        }
    }

    @Test
    public void namesPathsAndMessagesAreTrueUtf8() throws IOException {
        File file = Fixtures.file(Fixtures.SHIP + ".tflite");
        Fixtures.assertFails(IO_ERROR, Fixtures.SHIP, () -> Model.open(file));
        Files.copy(Fixtures.file("linear.tflite").toPath(), file.toPath());
        Fixtures.assertFails(BAD_ARGUMENT, "NUL", () -> Model.open(new File(file + "\0.bak")));
        try (Session session = Fixtures.session(file.getName())) {
            assertEquals("x" + Fixtures.SHIP, session.getInputs().get(0).getName());
            assertEquals(0, session.findInput("x" + Fixtures.SHIP));
            Fixtures.assertFails(BAD_ARGUMENT, "\"y\"", () -> session.findOutput("z"));
        }
    }

    @Test
    public void stringsComeBackWhole() {
        try (Session session = Fixtures.session("strings.tflite")) {
            Fixtures.assertFails(BAD_DATA, "strings",
                                 () -> session.setInput(0, ByteBuffer.allocateDirect(16)));
            session.resizeInput(0, 3);
            session.setInput(0, new String[] {"a\0" + Fixtures.SHIP, "", "\uD83D!"});
            session.setInput(1, new int[] {2, 0});
            session.run();
            assertArrayEquals(new String[] {"\uFFFD!", "a\0" + Fixtures.SHIP},
                              session.getStrings(0));
            Fixtures.assertFails(BAD_DATA, "bytes", () -> session.getOutput(0));
        }
    }

    @Test
    public void aSignatureKeepsItsStateUntilItIsReset() {
        Options options = Fixtures.oneThread();
        options.signature = "add";
        try (Model model = Model.open(Fixtures.file("counter.tflite"));
             Session session = new Session(model, options)) {
            assertEquals(Arrays.asList("add", "scale"), model.getSignatures());
            session.setInput(0, new float[] {1});
            for (int expected : new int[] {11, 12, 11}) {
                session.run();
                assertEquals(expected, session.getFloats(0)[0], 0);
                if (expected == 12)
                    session.resetState();
            }
            options.backends = "nonesuch";
            Fixtures.assertFails(BAD_ARGUMENT, "nonesuch", () -> new Session(model, options));
        }
    }

    /** Android has ParcelFileDescriptor.getFd() for this. */
    private static int descriptorOf(File file) throws IOException {
        for (File link : new File("/proc/self/fd").listFiles())
            if (link.getCanonicalFile().equals(file.getCanonicalFile()))
                return Integer.parseInt(link.getName());
        throw new IOException(file + " is not open");
    }

    @Test
    public void aModelOpensFromTheMiddleOfAFileAsAnAssetDoes() throws IOException {
        byte[] bytes = Files.readAllBytes(Fixtures.file("linear.tflite").toPath());
        byte[] archive = new byte[bytes.length + 9000];
        System.arraycopy(bytes, 0, archive, 4100, bytes.length);
        File file = Files.write(Fixtures.file("app.apk").toPath(), archive).toFile();
        Model opened;
        try (FileInputStream stream = new FileInputStream(file)) {
            int descriptor = descriptorOf(file);
            Fixtures.assertFails(BAD_ARGUMENT, "0 bytes", () -> Model.open(descriptor, 4100, 0));
            Fixtures.assertFails(BAD_MODEL, "", () -> Model.open(descriptor, 0, -1));
            opened = Model.open(descriptor, 4100, bytes.length);
            assertEquals(archive.length, stream.available());
        }
        try (Model model = opened; Session session = new Session(model, Fixtures.oneThread())) {
            Fixtures.assertLinear(session);
        }
        try (Model model = Model.open(ByteBuffer.wrap(archive, 4100, bytes.length));
             Session session = new Session(model, Fixtures.oneThread())) {
            Fixtures.assertLinear(session);
        }
    }
}
