import static ferry.FerryException.Status.*;
import static org.junit.Assert.*;

import ferry.*;
import java.io.File;
import java.io.IOException;
import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutionException;
import org.junit.Test;

public class ClosingTest {
    private static Throwable failureOf(CompletableFuture<?> work) {
        return assertThrows(ExecutionException.class, work::get).getCause();
    }

    private static boolean isInside(Thread thread, String method) {
        return Arrays.stream(thread.getStackTrace())
            .anyMatch(f -> f.getMethodName().equals(method));
    }

    /** Returns once a run of hours has entered the C library. */
    private static CompletableFuture<Void> startEndlessRun(Session session) {
        session.setInput(0, session.getInputs().get(0).allocate());
        Thread[] runner = new Thread[1];
        CompletableFuture<Void> run = CompletableFuture.runAsync(session::run, work -> {
            runner[0] = new Thread(work);
            runner[0].start();
        });
        while (!run.isDone() && !isInside(runner[0], "sessionRun"))
            Thread.yield();
        return run;
    }

    @Test
    public void aClosedObjectThrowsAndMayBeClosedOrCancelledAgain() {
        Model model = Model.open(Fixtures.file("linear.tflite"));
        Session session = new Session(model, Fixtures.oneThread());
        model.close();
        assertThrows(IllegalStateException.class, () -> new Session(model));
        Fixtures.assertLinear(session);
        for (int i = 0; i < 2; i++) {
            session.close();
            session.cancel();
            model.close();
        }
        assertThrows(IllegalStateException.class, session::run);
        assertThrows(IllegalStateException.class, session::getInputs);
        assertThrows(IllegalStateException.class, () -> session.getFloats(0));
    }

    @Test
    public void anotherThreadCancelsARunAndThenClosesInTheNext() throws InterruptedException {
        Session session = Fixtures.session("endless.tflite");
        CompletableFuture<Void> run = startEndlessRun(session);
        for (; !run.isDone(); Thread.sleep(1))
            session.cancel();
        assertEquals(CANCELLED, ((FerryException)failureOf(run)).getStatus());
        run = startEndlessRun(session);
        Thread.currentThread().interrupt();
        session.close();
        assertTrue(Thread.interrupted());
        assertEquals(CANCELLED, ((FerryException)failureOf(run)).getStatus());
    }

    @Test
    public void threadsThatRaceWithCloseGetAnAnswerOrAnException() throws InterruptedException {
        for (int round = 0; round < 20; round++) {
            Session session = Fixtures.session("linear.tflite");
            Fixtures.assertLinear(session);
            CountDownLatch started = new CountDownLatch(2);
            CompletableFuture<?>[] users = new CompletableFuture<?>[ 2 ];
            Arrays.setAll(users, i -> CompletableFuture.runAsync(() -> {
                for (started.countDown();; Fixtures.assertLinear(session)) {
                }
            }, work -> new Thread(work).start()));
            started.await();
            session.close();
            for (CompletableFuture<?> user : users) {
                Throwable failure = failureOf(user);
                if (!(failure instanceof IllegalStateException))
                    assertEquals(CANCELLED, ((FerryException)failure).getStatus());
            }
        }
    }

    @Test
    public void aSessionKeepsItsBuffersAndItsModelsBytesAlive() throws IOException {
        byte[] file = Files.readAllBytes(Fixtures.file("linear.tflite").toPath());
        ByteBuffer bytes = ByteBuffer.allocateDirect(file.length).put(file);
        bytes.rewind();
        Model model = Model.open(bytes);
        try (Session session = new Session(model, Fixtures.oneThread())) {
            model.close();
            ByteBuffer x = session.getInputs().get(0).allocate();
            session.setInput(0, x);
            WeakReference<?> keptBytes = new WeakReference<>(bytes), keptX = new WeakReference<>(x);
            model = null;
            bytes = x = null;
            System.gc();
            assertNotNull(keptBytes.get());
            assertNotNull(keptX.get());
            session.run();
            assertArrayEquals(new float[] {10, 20}, session.getFloats(0), 0);
        }
    }

    @Test
    public void aForgottenObjectEndsWhenALaterOneIsMade() {
        WeakReference<?> bytes = forgetModel();
        for (int i = 0; i < 1000 && bytes.get() != null; i++) {
            System.gc();
            Model.open(Fixtures.file("linear.tflite")).close();
        }
        assertNull(bytes.get());
    }

    private static WeakReference<?> forgetModel() {
        File file = Fixtures.file("linear.tflite");
        try (FileChannel channel = FileChannel.open(file.toPath())) {
            ByteBuffer bytes = channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size());
            Model.open(bytes);
            return new WeakReference<>(bytes);
        } catch (IOException e) {
            throw new AssertionError(e);
        }
    }
}
