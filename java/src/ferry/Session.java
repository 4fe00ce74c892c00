package ferry;

import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.function.LongConsumer;

/**
 * A model made ready to run.
 *
 * <p>A buffer is direct, in the processor's byte order, and counts from its position to its limit
 * as they are when it is set. Every later run uses it in place, and the session keeps it alive.
 */
public class Session implements AutoCloseable {
    final Handle handle;
    /** What C points into: for the inputs, then for the outputs. */
    private final Buffer[] lent;
    /** The same as of the last run, whose results may lie in any of them. */
    private final Buffer[] lentToResults;
    private final int inputCount, outputCount;
    private boolean hasResults;

    public Session(Model model) {
        this(model, new Options());
    }

    public Session(Model model, Options options) {
        this(create(model, options, null), Native::sessionDestroy, model);
    }

    @SuppressWarnings("this-escape") // the handle only watches for this object's end
    Session(long pointer, LongConsumer destroy, Model model) {
        handle = new Handle(this, pointer, destroy, Native::sessionCancel, model.source);
        inputCount = Native.sessionCount(pointer, Native.INPUT);
        outputCount = Native.sessionCount(pointer, Native.OUTPUT);
        lent = new Buffer[inputCount + outputCount];
        lentToResults = new Buffer[lent.length];
    }

    static long create(Model model, Options options, Training training) {
        try (Handle.Turn turn = model.handle.enter(model)) {
            return Native.sessionCreate(turn.pointer(), options.texts(), options.numbers(),
                                        training == null ? null : training.numbers(),
                                        training == null ? 0 : training.seed,
                                        training == null ? null : Utf8.name(training.trainable));
        }
    }

    List<Tensor> tensors(int kind) {
        try (Handle.Turn turn = handle.enterOrStay(this)) {
            List<Tensor> tensors = new ArrayList<>();
            for (int i = 0; i < Native.sessionCount(turn.pointer(), kind); i++)
                tensors.add(Native.sessionTensor(turn.pointer(), kind, i));
            return tensors;
        }
    }

    /** With their current shapes. */
    public List<Tensor> getInputs() {
        return tensors(Native.INPUT);
    }

    /** Their shapes are up to date after {@link #prepare}, or if data decides them, after a run. */
    public List<Tensor> getOutputs() {
        return tensors(Native.OUTPUT);
    }

    private int find(int kind, String name) {
        try (Handle.Turn turn = handle.enterOrStay(this)) {
            int index = Native.sessionFind(turn.pointer(), kind, Utf8.name(name.toString()));
            if (index < 0)
                throw FerryException.badArgument("there is no \"" + name + "\" among " +
                                                 tensors(kind));
            return index;
        }
    }

    /** The index of the input with this name in the signature, or with this tensor name. */
    public int findInput(String name) {
        return find(Native.INPUT, name);
    }

    public int findOutput(String name) {
        return find(Native.OUTPUT, name);
    }

    /** The names of an output's classes, from the model's metadata; empty if it has none. */
    public List<String> getLabels(int output) {
        try (Handle.Turn turn = handle.enterOrStay(this)) {
            String lines = Utf8.decode(Native.sessionLabels(turn.pointer(), output));
            if (lines == null)
                return Collections.emptyList();
            String[] names = lines.replaceFirst("^\uFEFF", "").split("\r\n|\r|\n");
            Arrays.setAll(names, i -> names[i].trim());
            return Arrays.asList(names);
        }
    }

    /**
     * From the model's metadata: the input expects (pixel - mean) / std, for pixels from 0 to 255.
     * There is one value, one for each channel, or none if the model does not say.
     */
    public float[] getMean(int input) {
        try (Handle.Turn turn = handle.enterOrStay(this)) {
            return Native.sessionNormalization(turn.pointer(), input, false);
        }
    }

    public float[] getStd(int input) {
        try (Handle.Turn turn = handle.enterOrStay(this)) {
            return Native.sessionNormalization(turn.pointer(), input, true);
        }
    }

    /** An input of a new size must then be set again. */
    public void resizeInput(int index, int... shape) {
        try (Handle.Turn turn = enterToChange()) {
            Native.sessionResize(turn.pointer(), index, shape.clone());
        }
    }

    /** Plans for the current shapes now, which the next run would otherwise do. */
    public void prepare() {
        try (Handle.Turn turn = enterToChange()) {
            Native.sessionPrepare(turn.pointer());
        }
    }

    /** Without a copy. The buffer has exactly the input's size. */
    public void setInput(int index, Buffer buffer) {
        try (Handle.Turn turn = handle.enter(this)) {
            Type type = Native.sessionTensor(turn.pointer(), Native.INPUT, index).getType();
            Buffers.Span span = Buffers.span(buffer).holding(type, "input " + index);
            Native.sessionSetInput(turn.pointer(), index, span.address, span.bytes);
            lent[index] = buffer;
        }
    }

    /** Copies the values. */
    public void setInput(int index, float[] values) {
        setInput(index, Buffers.copy(values));
    }

    /** Copies the values. */
    public void setInput(int index, int[] values) {
        setInput(index, Buffers.copy(values));
    }

    /** Copies the values. */
    public void setInput(int index, long[] values) {
        setInput(index, Buffers.copy(values));
    }

    /** Copies the strings, as UTF-8. */
    public void setInput(int index, String[] values) {
        byte[][] strings = Arrays.stream(values).map(Utf8::encode).toArray(byte[][] ::new);
        long bytes = Arrays.stream(strings).mapToLong(s -> Native.STRING_BYTES + s.length).sum();
        ByteBuffer memory = Buffers.allocate(bytes);
        try (Handle.Turn turn = handle.enter(this)) {
            Tensor input = Native.sessionTensor(turn.pointer(), Native.INPUT, index);
            if (input.getType() != Type.STRING)
                throw FerryException.badData("input " + input + " takes no strings");
            Native.sessionSetStrings(turn.pointer(), index, strings, Native.address(memory));
            lent[index] = memory;
        }
    }

    /**
     * Optional: runs write the output straight into this buffer. One that is an input too is a
     * state, and is updated in place. Null goes back to the session's own memory.
     */
    public void setOutput(int index, Buffer buffer) {
        try (Handle.Turn turn = enterToChange()) {
            Type type = Native.sessionTensor(turn.pointer(), Native.OUTPUT, index).getType();
            if (buffer == null) {
                Native.sessionSetOutput(turn.pointer(), index, 0, 0);
            } else {
                if (buffer.isReadOnly())
                    throw FerryException.badArgument("an output's buffer cannot be read-only");
                Buffers.Span span = Buffers.span(buffer).holding(type, "output " + index);
                Native.sessionSetOutput(turn.pointer(), index, span.address, span.bytes);
            }
            lent[inputCount + index] = buffer;
        }
    }

    public void run() {
        try (Handle.Turn turn = enterToChange()) {
            Native.sessionRun(turn.pointer());
            keepResults();
        }
    }

    /** For a call after which the last results are gone. */
    Handle.Turn enterToChange() {
        Handle.Turn turn = handle.enter(this);
        hasResults = false;
        return turn;
    }

    void keepResults() {
        System.arraycopy(lent, 0, lentToResults, 0, lent.length);
        hasResults = true;
    }

    int outputCount() {
        return outputCount;
    }

    private Tensor result(Handle.Turn turn, int index, Type storage) {
        Tensor output = Native.sessionTensor(turn.pointer(), Native.OUTPUT, index);
        Type type = output.getType();
        if (!hasResults)
            throw FerryException.badArgument("there are no results: call run()");
        if (storage == null ? type == Type.STRING
                            : storage != type && storage != Buffers.storage(type))
            throw FerryException.badData("output " + output + " cannot be read as " +
                                         (storage == null ? "bytes" : storage));
        return output;
    }

    private ByteBuffer read(int index, Type storage) {
        try (Handle.Turn turn = handle.enter(this)) {
            result(turn, index, storage);
            byte[] bytes = Native.sessionOutput(turn.pointer(), index);
            return ByteBuffer.wrap(bytes).order(ByteOrder.nativeOrder());
        }
    }

    /** A copy of the last run's result, in the processor's byte order. */
    public ByteBuffer getOutput(int index) {
        return read(index, null);
    }

    /** A copy of the last run's result, which is float32. */
    public float[] getFloats(int index) {
        ByteBuffer bytes = read(index, Type.FLOAT32);
        float[] values = new float[bytes.remaining() / Float.BYTES];
        bytes.asFloatBuffer().get(values);
        return values;
    }

    /** A copy of the last run's result, which is int32. */
    public int[] getInts(int index) {
        ByteBuffer bytes = read(index, Type.INT32);
        int[] values = new int[bytes.remaining() / Integer.BYTES];
        bytes.asIntBuffer().get(values);
        return values;
    }

    /** A copy of the last run's result, which is int64. */
    public long[] getLongs(int index) {
        ByteBuffer bytes = read(index, Type.INT64);
        long[] values = new long[bytes.remaining() / Long.BYTES];
        bytes.asLongBuffer().get(values);
        return values;
    }

    /** The last run's strings, read as UTF-8. */
    public String[] getStrings(int index) {
        try (Handle.Turn turn = handle.enter(this)) {
            int[] shape = result(turn, index, Type.STRING).getShape();
            String[] values = new String[Arrays.stream(shape).reduce(1, (a, b) -> a * b)];
            Arrays.setAll(values, i -> Utf8.decode(Native.sessionString(turn.pointer(), index, i)));
            return values;
        }
    }

    /** Puts recurrent state, variables and seeded random numbers back to their start. */
    public void resetState() {
        try (Handle.Turn turn = enterToChange()) {
            Native.sessionReset(turn.pointer());
        }
    }

    /** From any thread: the run, step or fit in progress soon throws, with the status CANCELLED. */
    public void cancel() {
        handle.cancel();
    }

    /** From any thread: cancels the call in progress, and waits until it has ended. */
    @Override
    public void close() {
        handle.close();
    }
}
