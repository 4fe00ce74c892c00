/**
 * Runs and trains tflite and circle models, and generates text with language models.
 *
 * <p>Open a {@link ferry.Model}, and make a {@link ferry.Session}, a {@link ferry.Trainer} or a
 * {@link ferry.LanguageModel} of it. Each holds native memory until it is closed. Threads that
 * share one take turns, and any thread may cancel or close it. A call that fails throws {@link
 * ferry.FerryException}, and one on a closed object throws {@link IllegalStateException}.
 */
package ferry;
