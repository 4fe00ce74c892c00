package ferry;

/** A failure, with a message that names its cause. The object that threw it stays usable. */
public final class FerryException extends RuntimeException {
    private static final long serialVersionUID = 1;

    /** Why a call failed, in the order of ferry_status. */
    public enum Status {
        /** The call or an option is wrong. */
        BAD_ARGUMENT,
        /** The file is foreign, corrupt or inconsistent. */
        BAD_MODEL,
        /** Valid, but beyond Ferry or the chosen backends. */
        UNSUPPORTED,
        /** Inputs or targets do not fit the model. */
        BAD_DATA,
        /** An allocation failed, or would pass the memory limit. */
        NO_MEMORY,
        /** A file could not be read or written. */
        IO_ERROR,
        /** A backend or its device is missing, or failed. */
        BACKEND_ERROR,
        /** The object was cancelled or closed during the call. */
        CANCELLED,
        /** Past one of Ferry's limits. */
        OVER_LIMIT,
        /** A loss, gradient or update is NaN or infinite. No weight changed. */
        NOT_FINITE
    }

    private final Status status;

    FerryException(Status status, String message) {
        super(message);
        this.status = status;
    }

    /** Called from C. */
    FerryException(int status, byte[] message) {
        this(status <= Status.values().length ? Status.values()[status - 1] : Status.BACKEND_ERROR,
             Utf8.decode(message));
    }

    static FerryException badArgument(String message) {
        return new FerryException(Status.BAD_ARGUMENT, message);
    }

    static FerryException badData(String message) {
        return new FerryException(Status.BAD_DATA, message);
    }

    public Status getStatus() {
        return status;
    }
}
