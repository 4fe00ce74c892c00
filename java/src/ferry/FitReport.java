package ferry;

/** Where a training run stands. */
public final class FitReport {
    /** What has just been done, in the order of ferry_fit_stage. */
    public enum Stage { START, FEATURES, STEP, VALIDATION, EPOCH, CHECKPOINT, CALIBRATION, BEST }

    public final Stage stage;
    /** The steps and the epochs that are done. */
    public final long step, epoch;
    /** In all. */
    public final long epochs;
    /** The share of them that is done, from 0 to 1. */
    public final double done;
    /** Of the last step, and of this epoch so far. */
    public final double stepLoss, loss;
    /** Of the last validation; NaN without one. */
    public final double validationLoss, validationAccuracy;
    /** From 1, in a run with patience or restoresBest; otherwise 0. */
    public final long bestEpoch;
    /** The patience has run out. */
    public final boolean stoppedEarly;

    FitReport(long[] progress, double[] numbers) {
        step = progress[0];
        epoch = progress[1];
        stage = Stage.values()[(int)numbers[0]];
        epochs = (long)numbers[1];
        done = numbers[2];
        stepLoss = numbers[3];
        loss = numbers[4];
        validationLoss = numbers[5];
        validationAccuracy = numbers[6];
        bestEpoch = (long)numbers[7];
        stoppedEarly = numbers[8] != 0;
    }
}
