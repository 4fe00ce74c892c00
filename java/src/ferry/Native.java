package ferry;

import java.io.File;
import java.nio.Buffer;

/** libferry_jni. These trust their pointers, and throw FerryException. */
final class Native {
    static final int INPUT = 0, OUTPUT = 1, WEIGHT = 2;
    static final int MODEL = 0, FLOAT_MODEL = 1, ADAPTER = 2, CHECKPOINT = 3;
    /** The most that a ferry_string takes. */
    static final long STRING_BYTES = 16;

    static {
        System.loadLibrary("ferry_jni");
    }

    /** Called from C, on the thread that called C. False stops the work. */
    interface Listener {
        boolean hear(byte[] text);
    }

    private Native() {
    }

    /** C counts these from 1, and takes 0 for the default. */
    static int code(Enum<?> value) {
        return value == null ? 0 : value.ordinal() + 1;
    }

    static byte[] path(File file) {
        return Utf8.name(file.getPath());
    }

    static native byte[] version();
    static native long address(Buffer buffer);

    static native long modelOpen(byte[] path);
    static native long modelMap(int descriptor, long offset, long bytes);
    static native long modelWrap(long address, long bytes);
    static native long modelAdapt(long model, byte[] path);
    static native byte[] modelSignature(long model, int index);
    static native void modelDestroy(long model);

    static native long sessionCreate(long model, byte[][] texts, long[] numbers, double[] training,
                                     long seed, byte[] trainable);
    static native void sessionDestroy(long session);
    static native void sessionCancel(long session);
    static native int sessionCount(long session, int kind);
    static native Tensor sessionTensor(long session, int kind, int index);
    static native int sessionFind(long session, int kind, byte[] name);
    static native byte[] sessionLabels(long session, int output);
    static native float[] sessionNormalization(long session, int input, boolean isStd);
    static native void sessionResize(long session, int input, int[] shape);
    static native void sessionPrepare(long session);
    static native void sessionSetInput(long session, int input, long address, long bytes);
    static native void sessionSetStrings(long session, int input, byte[][] strings, long memory);
    static native void sessionSetOutput(long session, int output, long address, long bytes);
    static native void sessionRun(long session);
    static native byte[] sessionOutput(long session, int output);
    static native byte[] sessionString(long session, int output, int element);
    static native void sessionReset(long session);

    static native void trainerSetBatch(long session, int batch);
    static native void trainerSetRate(long session, float rate);
    static native void trainerSetTarget(long session, int output, int type, long address,
                                        long bytes);
    static native float trainerStep(long session, boolean updates);
    static native void trainerFit(long session, long[] columns, long dataset, long[] validation,
                                  double[] how, long seed, byte[] checkpoint, boolean resumes,
                                  Listener listener, long[] progress, double[] report);
    static native void trainerWeight(long session, int index, float[] values, boolean writes);
    static native void trainerSetLabels(long session, int output, byte[][] names);
    static native void trainerSetNormalization(long session, int input, float[] mean, float[] std);
    static native void trainerSave(long session, int what, byte[] path, long[] progress);
    static native void trainerLoad(long session, byte[] path, long[] progress);
}
