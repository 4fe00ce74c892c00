package ferry.example

import ferry.Model
import ferry.Options
import ferry.Session

/** Names pictures, with the labels and the scaling that the model carries. */
class Classifier(
    model: Model,
    cache: String,
) : AutoCloseable {
    private val session = Session(model, Options().apply { cacheFolder = cache })
    private val input = session.inputs[0]
    private val values = input.allocate().asFloatBuffer().also { session.setInput(0, it) }
    private val labels = session.getLabels(0)
    private val mean = session.getMean(0).takeIf { it.isNotEmpty() } ?: floatArrayOf(0f)
    private val std = session.getStd(0).takeIf { it.isNotEmpty() } ?: floatArrayOf(255f)
    private val channels = input.shape[3]
    val height = input.shape[1]
    val width = input.shape[2]

    /** Takes rows of ARGB pixels. */
    fun classify(pixels: IntArray): String {
        for (i in 0 until values.capacity()) {
            val channel = i % channels
            val level = pixels[i / channels] shr (16 - 8 * channel) and 0xFF
            values.put(i, (level - mean[channel % mean.size]) / std[channel % std.size])
        }
        session.run()
        val scores = session.getFloats(0)
        val best = scores.indices.maxBy { scores[it] }
        return labels.getOrElse(best) { "class $best" }
    }

    override fun close() = session.close()
}
