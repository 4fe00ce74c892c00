package ferry;

/** As in ferry_training. What is left null or 0 takes its default. */
public final class Training {
    public enum Loss { MSE, CCE, BCE, MAE, HUBER }

    public enum Optimizer { SGD, ADAM, ADAMW }

    /** Required, except for a language model. */
    public Loss loss;
    /** By default SGD, or AdamW for a language model. */
    public Optimizer optimizer;
    public float learningRate, momentum, beta1, beta2, epsilon, weightDecay;
    /** The gradients are scaled down to this norm. */
    public float clipNorm;
    /** By default the file's for a step, and 32 for a fit. */
    public int batch;
    /** Terms split by ',': "all", "last:N", "operators:3,5", or a pattern of names. */
    public String trainable;
    /** Replaces the last layer by a fresh one with so many outputs. */
    public int classes;
    /** For that layer, and for adapters. */
    public long seed;
    /** With a rank, low-rank adapters train in place of the weights. */
    public int loraRank;
    public double loraAlpha;
    /** A step that would keep more bytes of activations computes some of them twice. */
    public long activationBytes;

    /** In the order in which call.c reads them. */
    double[] numbers() {
        if (activationBytes < 0)
            throw FerryException.badArgument("activationBytes cannot be negative");
        return new double[] {Native.code(loss),
                             Native.code(optimizer),
                             learningRate,
                             momentum,
                             beta1,
                             beta2,
                             epsilon,
                             weightDecay,
                             clipNorm,
                             batch,
                             classes,
                             loraRank,
                             loraAlpha,
                             activationBytes};
    }
}
