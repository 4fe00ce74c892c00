package ferry.example

import android.app.Activity
import android.content.Intent
import android.graphics.ImageDecoder
import android.net.Uri
import android.os.Bundle
import android.widget.Button
import ferry.Model
import java.util.concurrent.Executors

/** One button, which picks a picture and then shows its class. */
class MainActivity : Activity() {
    private val worker = Executors.newSingleThreadExecutor()
    private val button by lazy { Button(this) }
    private val classifier =
        lazy {
            assets.openFd("model.tflite").use { asset ->
                Model.open(asset.parcelFileDescriptor.fd, asset.startOffset, asset.length).use { model ->
                    Classifier(model, cacheDir.path)
                }
            }
        }

    override fun onCreate(state: Bundle?) {
        super.onCreate(state)
        button.text = "Pick a picture"
        button.setOnClickListener {
            startActivityForResult(Intent(Intent.ACTION_GET_CONTENT).setType("image/*"), 0)
        }
        setContentView(button)
    }

    override fun onActivityResult(
        request: Int,
        result: Int,
        data: Intent?,
    ) {
        val picture = data?.data ?: return
        worker.execute {
            val answer = runCatching { classify(picture) }.getOrElse { it.message }
            runOnUiThread { button.text = answer }
        }
    }

    private fun classify(picture: Uri): String =
        with(classifier.value) {
            val source = ImageDecoder.createSource(contentResolver, picture)
            val bitmap =
                ImageDecoder.decodeBitmap(source) { decoder, _, _ ->
                    decoder.allocator = ImageDecoder.ALLOCATOR_SOFTWARE
                    decoder.setTargetSize(width, height)
                }
            val pixels = IntArray(width * height)
            bitmap.getPixels(pixels, 0, width, 0, 0, width, height)
            classify(pixels)
        }

    override fun onDestroy() {
        worker.execute { if (classifier.isInitialized()) classifier.value.close() }
        worker.shutdown()
        super.onDestroy()
    }
}
