package ferry;

import java.io.File;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/** A model's file. Any number of sessions can share it, and it may be closed before they are. */
public final class Model implements AutoCloseable {
    final Handle handle;
    /** The app's bytes, which whatever is made from the model must keep alive; or null. */
    final Object source;

    private Model(long pointer, Object source) {
        this.source = source;
        handle = new Handle(this, pointer, Native::modelDestroy, null, source);
    }

    /** The version of the C library. */
    public static String ferryVersion() {
        return Utf8.decode(Native.version());
    }

    /** A .tflite, .circle, .litertlm or .task file, or an nnpackage. */
    public static Model open(File file) {
        return new Model(Native.modelOpen(Native.path(file)), null);
    }

    /**
     * Maps a part of a file, such as an uncompressed asset of an APK. A length of -1 means the
     * rest of the file. The descriptor stays the caller's, and may be closed at once.
     */
    public static Model open(int descriptor, long offset, long length) {
        if (offset < 0 || length == 0 || length < -1)
            throw FerryException.badArgument("no model has " + length + " bytes from " + offset);
        return new Model(Native.modelMap(descriptor, offset, Math.max(length, 0)), null);
    }

    /** Uses a direct buffer in place, so it must not change. Any other is copied. */
    public static Model open(ByteBuffer bytes) {
        ByteBuffer direct = bytes;
        if (!bytes.isDirect()) {
            direct = Buffers.allocate(bytes.remaining());
            direct.duplicate().put(bytes.duplicate());
        }
        Buffers.Span span = Buffers.span(direct);
        return new Model(Native.modelWrap(span.address, span.bytes), direct);
    }

    /** The keys of its signatures, for {@link Options#signature}. */
    public List<String> getSignatures() {
        try (Handle.Turn turn = handle.enter(this)) {
            List<String> keys = new ArrayList<>();
            for (byte[] key; (key = Native.modelSignature(turn.pointer(), keys.size())) != null;)
                keys.add(Utf8.decode(key));
            return keys;
        }
    }

    /** This model with the LoRA adapters of a PEFT file or folder. The two share weights. */
    public Model adapt(File adapter) {
        try (Handle.Turn turn = handle.enter(this)) {
            return new Model(Native.modelAdapt(turn.pointer(), Native.path(adapter)), source);
        }
    }

    @Override
    public void close() {
        handle.close();
    }
}
