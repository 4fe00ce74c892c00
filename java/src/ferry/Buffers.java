package ferry;

import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.ShortBuffer;

/** Direct buffers, as C sees them: from the position to the limit. */
final class Buffers {
    private Buffers() {
    }

    /** A stretch of memory, and the buffer that keeps it alive. */
    static final class Span {
        final Buffer buffer;
        final long address, bytes;
        private final Type type; // null for plain bytes
        private final ByteOrder order;

        private Span(Buffer buffer, int width, Type type, ByteOrder order) {
            if (!buffer.isDirect())
                throw FerryException.badArgument(
                    "the buffer is not direct: make it with Tensor.allocate() or allocateDirect()");
            this.buffer = buffer;
            this.address = Native.address(buffer) + (long)buffer.position() * width;
            this.bytes = (long)buffer.remaining() * width;
            this.type = type;
            this.order = order;
        }

        /** Refuses what would be read as other values than the app wrote. */
        Span holding(Type wanted, String what) {
            if (wanted == Type.STRING)
                throw FerryException.badData(what + " holds strings, which no buffer can");
            if (type != null && type != storage(wanted))
                throw FerryException.badData(what + " is " + wanted + ", but its buffer is " +
                                             type);
            if (storage(wanted) != null && order != ByteOrder.nativeOrder())
                throw FerryException.badData("the buffer for " + what + " is " + order +
                                             ": call order(ByteOrder.nativeOrder()) and refill it");
            if (bytes == 0 && buffer.position() > 0)
                throw FerryException.badData("the buffer for " + what +
                                             " is at its end: call rewind() after filling it");
            return this;
        }
    }

    /** The kind of Java buffer that holds the type; null for types of one byte or less. */
    static Type storage(Type type) {
        switch (type) {
        case FLOAT32:
        case COMPLEX64:
            return Type.FLOAT32;
        case FLOAT64:
        case COMPLEX128:
            return Type.FLOAT64;
        case INT64:
        case UINT64:
            return Type.INT64;
        case INT32:
        case UINT32:
            return Type.INT32;
        case INT16:
        case UINT16:
        case FLOAT16:
        case BFLOAT16:
            return Type.INT16;
        default:
            return null;
        }
    }

    static Span span(Buffer buffer) {
        if (buffer instanceof FloatBuffer)
            return new Span(buffer, 4, Type.FLOAT32, ((FloatBuffer)buffer).order());
        if (buffer instanceof DoubleBuffer)
            return new Span(buffer, 8, Type.FLOAT64, ((DoubleBuffer)buffer).order());
        if (buffer instanceof LongBuffer)
            return new Span(buffer, 8, Type.INT64, ((LongBuffer)buffer).order());
        if (buffer instanceof IntBuffer)
            return new Span(buffer, 4, Type.INT32, ((IntBuffer)buffer).order());
        if (buffer instanceof ShortBuffer)
            return new Span(buffer, 2, Type.INT16, ((ShortBuffer)buffer).order());
        if (buffer instanceof ByteBuffer)
            return new Span(buffer, 1, null, ((ByteBuffer)buffer).order());
        throw FerryException.badArgument("the buffer is null, or holds characters");
    }

    static ByteBuffer allocate(long bytes) {
        if (bytes < 0 || bytes > Integer.MAX_VALUE)
            throw new FerryException(FerryException.Status.OVER_LIMIT,
                                     "a Java buffer cannot hold " + bytes + " bytes");
        return ByteBuffer.allocateDirect((int)bytes).order(ByteOrder.nativeOrder());
    }

    static FloatBuffer copy(float[] values) {
        ByteBuffer memory = allocate(4L * values.length);
        memory.asFloatBuffer().put(values);
        return memory.asFloatBuffer();
    }

    static IntBuffer copy(int[] values) {
        ByteBuffer memory = allocate(4L * values.length);
        memory.asIntBuffer().put(values);
        return memory.asIntBuffer();
    }

    static LongBuffer copy(long[] values) {
        ByteBuffer memory = allocate(8L * values.length);
        memory.asLongBuffer().put(values);
        return memory.asLongBuffer();
    }
}
