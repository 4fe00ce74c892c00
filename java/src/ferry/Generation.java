package ferry;

import java.util.Collections;
import java.util.List;

/** How a reply is written. What is left null is as the model asks. */
public final class Generation {
    /** 0 for as many as the cache holds. */
    public int maxTokens;
    /** 0 always takes the likeliest token. */
    public Float temperature;
    /** 0 keeps all tokens. */
    public Integer topK;
    /** 0 or 1 keeps all tokens. */
    public Float topP;
    /** The same seed gives the same draws. */
    public Long seed;
    /** Texts that end the reply, and are left out of it. */
    public List<String> stops = Collections.emptyList();

    /** In the order in which text.c reads them, each after whether it is given. */
    double[] numbers() {
        return new double[] {maxTokens,
                             temperature == null ? 0 : 1,
                             temperature == null ? 0 : temperature,
                             topK == null ? 0 : 1,
                             topK == null ? 0 : topK,
                             topP == null ? 0 : 1,
                             topP == null ? 0 : topP,
                             seed == null ? 0 : 1};
    }
}
