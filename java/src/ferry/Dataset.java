package ferry;

import java.nio.Buffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.util.ArrayList;
import java.util.List;

/**
 * Samples to train on: a column for each input in order, and one for each of the first outputs. A
 * column has all its samples, one after another. Arrays are copied. Direct buffers are not, so a
 * mapped file need not fit in memory.
 */
public final class Dataset {
    private final int count;
    private final List<Buffers.Span> inputs = new ArrayList<>(), targets = new ArrayList<>();

    public Dataset(int count) {
        if (count < 1)
            throw FerryException.badArgument("a data set cannot have " + count + " samples");
        this.count = count;
    }

    private synchronized Dataset add(List<Buffers.Span> columns, Buffers.Span column) {
        if (column.bytes == 0 || column.bytes % count != 0)
            throw FerryException.badData("from its position to its limit a column has " +
                                         column.bytes + " bytes, which are not " + count +
                                         " samples");
        columns.add(column);
        return this;
    }

    public Dataset addInput(Buffer samples) {
        return add(inputs, Buffers.span(samples));
    }

    public Dataset addInput(float[] samples) {
        return addInput(Buffers.copy(samples));
    }

    public Dataset addInput(int[] samples) {
        return addInput(Buffers.copy(samples));
    }

    /** Values of the output's shape. */
    public Dataset addTarget(FloatBuffer values) {
        return add(targets, Buffers.span(values).holding(Type.FLOAT32, "a target"));
    }

    public Dataset addTarget(float[] values) {
        return addTarget(Buffers.copy(values));
    }

    /** A class for each row of the output, or under BCE, 0 or 1 for each element. */
    public Dataset addTarget(IntBuffer classes) {
        return add(targets, Buffers.span(classes).holding(Type.INT32, "a target"));
    }

    public Dataset addTarget(int[] classes) {
        return addTarget(Buffers.copy(classes));
    }

    /** For C: the counts, then each column's address, bytes in a sample, and type. */
    synchronized long[] describe(List<Tensor> wanted) {
        if (inputs.size() != wanted.size())
            throw FerryException.badData("the model has " + wanted.size() +
                                         " inputs, but the data set has " + inputs.size());
        long[] numbers = new long[3 * (1 + inputs.size() + targets.size())];
        int at = 0;
        numbers[at++] = count;
        numbers[at++] = inputs.size();
        numbers[at++] = targets.size();
        for (int i = 0; i < inputs.size() + targets.size(); i++) {
            boolean isInput = i < inputs.size();
            Buffers.Span column = isInput ? inputs.get(i) : targets.get(i - inputs.size());
            Type target = column.buffer instanceof IntBuffer ? Type.INT32 : Type.FLOAT32;
            Type type = isInput ? wanted.get(i).getType() : target;
            numbers[at++] = column.holding(type, "column " + i).address;
            numbers[at++] = column.bytes / count;
            numbers[at++] = type.ordinal();
        }
        return numbers;
    }
}
