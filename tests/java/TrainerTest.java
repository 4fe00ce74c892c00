import static ferry.FerryException.Status.*;
import static org.junit.Assert.*;

import ferry.*;
import java.io.File;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import org.junit.Test;

public class TrainerTest {
    private static final int SAMPLES = 48, PIXELS = 24;

    private static Trainer trainer(String name, Training training) {
        try (Model model = Model.open(Fixtures.file(name))) {
            return new Trainer(model, training, Fixtures.oneThread());
        }
    }

    private static Trainer classifier() {
        Training training = new Training();
        training.loss = Training.Loss.CCE;
        training.optimizer = Training.Optimizer.ADAM;
        training.learningRate = 0.02f;
        training.batch = 8;
        return trainer("classifier.tflite", training);
    }

    /** Class k is noise with a bright third. */
    private static float[] pictures() {
        Random random = new Random(1);
        float[] pixels = new float[SAMPLES * PIXELS];
        for (int i = 0; i < pixels.length; i++)
            pixels[i] = random.nextFloat() / 4 + (i % PIXELS / 8 == i / PIXELS % 3 ? 1 : 0);
        return pixels;
    }

    private static Dataset stripes() {
        int[] classes = new int[SAMPLES];
        Arrays.setAll(classes, i -> i % 3);
        return new Dataset(SAMPLES).addInput(pictures()).addTarget(classes);
    }

    private static Fit epochs(int count) {
        Fit how = new Fit();
        how.epochs = count;
        return how;
    }

    @Test
    public void aStepOfSgdFollowsItsFormula() {
        Training training = new Training();
        training.loss = Training.Loss.MSE;
        training.learningRate = 0.5f;
        training.trainable = "filter";
        try (Trainer trainer = trainer("linear.tflite", training)) {
            trainer.setInput(0, new float[] {1, 2, 3});
            trainer.setTarget(0, new float[] {22, 19});
            assertEquals(2, trainer.evaluate(), 0);
            assertArrayEquals(new float[] {24, 19}, trainer.getFloats(0), 0);
            assertEquals(2, trainer.step(), 0);
            assertEquals(1, trainer.getWeights().size());
            assertArrayEquals(new float[] {0, 0, 0, -1, 0, 0}, trainer.readWeight(0), 1e-6f);
            trainer.writeWeight(0, new float[] {1, 2, 3, -1, 0, 0});
            trainer.setTarget(0, new float[] {Float.NaN, 0});
            Fixtures.assertFails(NOT_FINITE, "", trainer::step);
            Fixtures.assertLinear(trainer);
        }
    }

    @Test
    public void anExportKnowsTheClassesAndTheirNames() {
        List<String> names = Arrays.asList("top", "mitte \u00FC", Fixtures.SHIP);
        try (Trainer trainer = classifier()) {
            trainer.setLabels(0, names);
            trainer.setNormalization(0, new float[] {0}, new float[] {255});
            Fit how = epochs(15);
            how.validationSplit = 0.25f;
            FitReport end = trainer.fit(stripes(), how);
            assertEquals(15, end.epoch);
            assertEquals(1, end.validationAccuracy, 0);
            trainer.export(Fixtures.file("trained.tflite"));
        }
        try (Session session = Fixtures.session("trained.tflite")) {
            assertEquals(names, session.getLabels(0));
            assertArrayEquals(new float[] {0}, session.getMean(0), 0);
            assertArrayEquals(new float[] {255}, session.getStd(0), 0);
            session.setInput(0, Arrays.copyOfRange(pictures(), 2 * PIXELS, 3 * PIXELS));
            session.run();
            assertTrue(session.getFloats(0)[2] > 0.5);
        }
    }

    @Test
    public void aStoppedRunGoesOnFromItsCheckpointToTheSameWeights() {
        File checkpoint = Fixtures.file("run.checkpoint");
        try (Trainer whole = classifier(); Trainer first = classifier();
             Trainer second = classifier()) {
            whole.fit(stripes(), epochs(3));
            Fit how = epochs(3);
            how.listener = report -> report.step < 8;
            assertEquals(8, first.fit(stripes(), how).step);
            first.saveCheckpoint(checkpoint);
            second.loadCheckpoint(checkpoint);
            how.listener = null;
            how.resume = true;
            for (Trainer resumed : new Trainer[] {first, second}) {
                assertEquals(18, resumed.fit(stripes(), how).step);
                assertArrayEquals(whole.readWeight(0), resumed.readWeight(0), 0);
            }
        }
    }

    @Test
    public void aListenerMayThrowCancelSaveOrCloseButNotTrain() {
        Trainer trainer = classifier();
        Fit how = epochs(1000);
        how.listener = report -> {
            throw new ArithmeticException();
        };
        assertThrows(ArithmeticException.class, () -> trainer.fit(stripes(), how));
        how.listener = report -> trainer.step() > 0;
        assertThrows(IllegalStateException.class, () -> trainer.fit(stripes(), how));
        for (Runnable ending : new Runnable[] {trainer::cancel, trainer::close}) {
            File saved = Fixtures.file("meanwhile.tflite");
            how.listener = report -> {
                if (report.stage == FitReport.Stage.EPOCH) {
                    trainer.export(saved);
                    ending.run();
                }
                return true;
            };
            Fixtures.assertFails(CANCELLED, "cancelled", () -> trainer.fit(stripes(), how));
            assertTrue(saved.delete());
        }
        assertThrows(IllegalStateException.class, trainer::getWeights);
    }

    @Test
    public void dataThatDoesNotFitIsRefused() {
        try (Trainer trainer = classifier()) {
            Fixtures.assertFails(BAD_DATA, "not 5 samples",
                                 () -> new Dataset(5).addInput(new float[3]));
            Fixtures.assertFails(BAD_DATA, "1 inputs",
                                 () -> trainer.fit(new Dataset(1), epochs(1)));
            Dataset integers = new Dataset(1).addInput(new int[PIXELS]).addTarget(new int[1]);
            Fixtures.assertFails(BAD_DATA, "INT32", () -> trainer.fit(integers, epochs(1)));
            Dataset small = new Dataset(1).addInput(new float[3]).addTarget(new int[1]);
            assertThrows(FerryException.class, () -> trainer.fit(small, epochs(1)));
            trainer.setInput(0, new float[8 * PIXELS]);
            trainer.setTarget(0, new int[7]);
            Fixtures.assertFails(BAD_DATA, "", trainer::step);
        }
    }
}
