package ferry;

/** How {@link Trainer#fit} trains, as in ferry_fit. What is left null or 0 takes its default. */
public final class Fit {
    /** Hears of a run on the thread that trains. */
    public interface Listener {
        /**
         * Returns false to stop the run, which then returns as usual. It may save, export, read
         * the weights of, cancel or close the trainer. An exception ends the run, and is thrown on.
         */
        boolean onReport(FitReport report);
    }

    /** In all, with those resumed. By default 1, or 1000 steps' worth for a new head alone. */
    public int epochs;
    public int batch;
    /** Batches in a step. */
    public int accumulation;
    public int warmupSteps;
    /** The learning rate falls to zero over all the epochs. */
    public boolean cosineSchedule;
    /** Of the shuffle. */
    public long seed;
    /** No shuffle. */
    public boolean inOrder;
    /** Scored after each epoch. */
    public Dataset validation;
    /** Or this share of the data. */
    public float validationSplit;
    /** The run ends after so many epochs of which none was better by more than minDelta. */
    public int patience;
    public float minDelta;
    /** The trainer is left with the best epoch's weights. */
    public boolean restoresBest;
    public boolean balancesClasses;
    /** A file that is saved after each epoch, and every checkpointEvery steps. */
    public String checkpoint;
    public int checkpointEvery;
    /** Goes on from where the last fit stopped, or from the checkpoint that was loaded since. */
    public boolean resume;
    public Listener listener;

    /** In the order in which training.c reads them. */
    double[] numbers() {
        return new double[] {epochs,
                             batch,
                             accumulation,
                             warmupSteps,
                             cosineSchedule ? 1 : 0,
                             inOrder ? 1 : 0,
                             validationSplit,
                             patience,
                             minDelta,
                             restoresBest ? 1 : 0,
                             balancesClasses ? 1 : 0,
                             checkpointEvery};
    }
}
