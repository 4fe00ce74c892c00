package ferry;

import java.io.File;
import java.nio.Buffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.util.List;
import java.util.Objects;
import java.util.function.LongConsumer;

/** A session that trains its own copy of the weights, and runs with them as they are. */
public class Trainer extends Session {
    private final Buffer[] targets = new Buffer[outputCount()];
    /** A ferry_progress, which C keeps up to date. */
    private final long[] progress = new long[6];
    /** Only held, while C points into it. */
    private Object[] fitting;

    public Trainer(Model model, Training training) {
        this(model, training, new Options());
    }

    public Trainer(Model model, Training training, Options options) {
        this(create(model, options, Objects.requireNonNull(training)), Native::sessionDestroy,
             model);
    }

    Trainer(long pointer, LongConsumer destroy, Model model) {
        super(pointer, destroy, model);
    }

    /** Sets the first axis of every input. Inputs and targets must then be set again. */
    public void setBatch(int batch) {
        try (Handle.Turn turn = enterToChange()) {
            Native.trainerSetBatch(turn.pointer(), batch);
        }
    }

    public void setLearningRate(float rate) {
        try (Handle.Turn turn = handle.enter(this)) {
            Native.trainerSetRate(turn.pointer(), rate);
        }
    }

    private void setTarget(int output, Buffer buffer, Type type) {
        try (Handle.Turn turn = handle.enter(this)) {
            Buffers.Span span = Buffers.span(buffer).holding(type, "target " + output);
            Native.trainerSetTarget(turn.pointer(), output, type.ordinal(), span.address,
                                    span.bytes);
            targets[output] = buffer;
        }
    }

    /** What the output should be. Steps read it in place, like an input. */
    public void setTarget(int output, FloatBuffer values) {
        setTarget(output, values, Type.FLOAT32);
    }

    public void setTarget(int output, float[] values) {
        setTarget(output, Buffers.copy(values));
    }

    /** A class for each row of the output, or under BCE, 0 or 1 for each element. */
    public void setTarget(int output, IntBuffer classes) {
        setTarget(output, classes, Type.INT32);
    }

    public void setTarget(int output, int[] classes) {
        setTarget(output, Buffers.copy(classes));
    }

    /** Trains on one batch, and gives its loss before the update. */
    public float step() {
        try (Handle.Turn turn = enterToChange()) {
            return Native.trainerStep(turn.pointer(), true);
        }
    }

    /** Gives one batch's loss, leaves its outputs as a run does, and changes no weight. */
    public float evaluate() {
        try (Handle.Turn turn = enterToChange()) {
            float loss = Native.trainerStep(turn.pointer(), false);
            keepResults();
            return loss;
        }
    }

    /** Trains until the epochs are done. Inputs and targets must then be set again. */
    public FitReport fit(Dataset data, Fit how) {
        return fit(data.describe(getInputs()), 0, data, how);
    }

    /** The data is described by columns, or else is a ferry_dataset. */
    FitReport fit(long[] columns, long dataset, Object owner, Fit how) {
        Dataset validation = how.validation;
        Fit.Listener listener = how.listener;
        long[] validationColumns = validation == null ? null : validation.describe(getInputs());
        double[] numbers = new double[9];
        boolean[] wasStopped = {false};
        Native.Listener relay = unused -> {
            if (listener != null && numbers[0] < FitReport.Stage.values().length)
                wasStopped[0] |= !listener.onReport(new FitReport(progress, numbers));
            if (handle.isStopped())
                throw new FerryException(FerryException.Status.CANCELLED, "the run was cancelled");
            return !wasStopped[0];
        };
        try (Handle.Turn turn = enterToChange()) {
            fitting = new Object[] {owner, validation};
            try {
                Native.trainerFit(turn.pointer(), columns, dataset, validationColumns,
                                  how.numbers(), how.seed, Utf8.name(how.checkpoint), how.resume,
                                  relay, progress, numbers);
            } catch (FerryException e) {
                boolean isCancel = e.getStatus() == FerryException.Status.CANCELLED;
                if (!isCancel || !wasStopped[0] || handle.isStopped())
                    throw e;
            } finally {
                fitting = null;
            }
            return new FitReport(progress, numbers);
        }
    }

    /** The weights that train, all float32. */
    public List<Tensor> getWeights() {
        return tensors(Native.WEIGHT);
    }

    public float[] readWeight(int index) {
        try (Handle.Turn turn = handle.enterOrStay(this)) {
            Tensor weight = Native.sessionTensor(turn.pointer(), Native.WEIGHT, index);
            float[] values = new float[(int)(weight.getBytes() / Float.BYTES)];
            Native.trainerWeight(turn.pointer(), index, values, false);
            return values;
        }
    }

    public void writeWeight(int index, float[] values) {
        try (Handle.Turn turn = enterToChange()) {
            Native.trainerWeight(turn.pointer(), index, values.clone(), true);
        }
    }

    /** Names an output's classes. Exports and checkpoints carry them. */
    public void setLabels(int output, List<String> names) {
        try (Handle.Turn turn = handle.enter(this)) {
            Native.trainerSetLabels(turn.pointer(), output, Utf8.names(names));
        }
    }

    /** Tells exports that the input is (pixel - mean) / std, with one value or one a channel. */
    public void setNormalization(int input, float[] mean, float[] std) {
        if (mean.length != std.length)
            throw FerryException.badArgument("the mean and the std differ in length");
        try (Handle.Turn turn = handle.enter(this)) {
            Native.trainerSetNormalization(turn.pointer(), input, mean, std);
        }
    }

    private void save(int what, File file) {
        try (Handle.Turn turn = handle.enterOrStay(this)) {
            Native.trainerSave(turn.pointer(), what, Native.path(file), progress);
        }
    }

    /** Saves the model with the current weights, in its old types. */
    public void export(File file) {
        save(Native.MODEL, file);
    }

    /** The same, with the trained layers and all that follows them in float32. */
    public void exportFloat(File file) {
        save(Native.FLOAT_MODEL, file);
    }

    /** Saves only the adapters, for {@link Model#adapt}. */
    public void exportAdapter(File file) {
        save(Native.ADAPTER, file);
    }

    /** Saves the weights, the optimizer's state, and the place of the last fit in its data. */
    public void saveCheckpoint(File file) {
        save(Native.CHECKPOINT, file);
    }

    /** To go on from its place in the data, set {@link Fit#resume}. */
    public void loadCheckpoint(File file) {
        try (Handle.Turn turn = enterToChange()) {
            Native.trainerLoad(turn.pointer(), Native.path(file), progress);
        }
    }
}
