package ferry;

import java.nio.ByteBuffer;
import java.util.Arrays;

/** An input, an output or a weight, as it was when it was asked for. It holds no values. */
public final class Tensor {
    private final String name;
    private final Type type;
    private final int[] shape;
    private final long bytes;
    private final float[] scales;
    private final int[] zeroPoints;

    /** Called from C. */
    Tensor(byte[] name, int type, int[] shape, long bytes, float[] scales, int[] zeroPoints) {
        this.name = Utf8.decode(name);
        this.type = Type.values()[type];
        this.shape = shape;
        this.bytes = bytes;
        this.scales = scales;
        this.zeroPoints = zeroPoints;
    }

    public String getName() {
        return name;
    }

    public Type getType() {
        return type;
    }

    public int[] getShape() {
        return shape.clone();
    }

    public long getBytes() {
        return bytes;
    }

    /** None if it is not quantised. A real value is scale * (stored - zero point). */
    public float[] getScales() {
        return scales.clone();
    }

    public int[] getZeroPoints() {
        return zeroPoints.clone();
    }

    /** A zeroed direct buffer of this size, in the processor's byte order. */
    public ByteBuffer allocate() {
        return Buffers.allocate(bytes);
    }

    @Override
    public String toString() {
        return "\"" + name + "\" (" + type + " " + Arrays.toString(shape) + ")";
    }
}
