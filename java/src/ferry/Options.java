package ferry;

/** As in ferry_options. What is left null or 0 takes its default, or its FERRY_ variable. */
public final class Options {
    /** How much goes to logcat, or to standard error. */
    public enum LogLevel { ERROR, WARN, INFO, DEBUG }

    /** In order of preference, as "opencl;cpu". */
    public String backends;
    /** Pins, as "CONV_2D=opencl;10-14=cpu". */
    public String opBackend;
    /** As "cpu.isa=avx2;opencl.device=1". */
    public String backendOptions;
    /** A file from {@code ferry tune}. */
    public String placementFile;
    /** The key of the signature to run. By default the first subgraph runs. */
    public String signature;
    /** Folders of manifests, split by ':'. */
    public String pluginPath;
    /** Backend libraries, split by ':'. */
    public String pluginFiles;
    /** For compiled programs and packed weights. On Android, give the app's cache directory. */
    public String cacheFolder;
    /** Gets a Perfetto trace of every step. */
    public String traceFile;
    public int threads;
    /** The most bytes that a session may hold. */
    public long memoryLimit;
    /** The room in the cache folder for large models' packed weights. */
    public long weightCacheBytes;
    /** By default nothing is logged. */
    public LogLevel logLevel;

    // In the order in which call.c reads them.

    byte[][] texts() {
        return new byte[][] {
            Utf8.name(backends),      Utf8.name(opBackend),   Utf8.name(backendOptions),
            Utf8.name(placementFile), Utf8.name(signature),   Utf8.name(pluginPath),
            Utf8.name(pluginFiles),   Utf8.name(cacheFolder), Utf8.name(traceFile)};
    }

    long[] numbers() {
        if (memoryLimit < 0 || weightCacheBytes < 0)
            throw FerryException.badArgument("memoryLimit and weightCacheBytes cannot be negative");
        return new long[] {threads, memoryLimit, weightCacheBytes, Native.code(logLevel)};
    }
}
