package ferry;

/** Trains a language model's adapters on a corpus. {@link Training#loraRank} is required. */
public final class LanguageTrainer extends Trainer {
    private final long dataset;

    /** The C objects, which end together. */
    private static final class Parts {
        long text, corpus, session, dataset;

        Parts(Model model, Corpus documents, Training training, Options options,
              TextOptions textOptions) {
            text = NativeText.create(model, textOptions, options);
            try {
                corpus = NativeText.corpusCreate(text);
                documents.documents.forEach(document -> document.accept(corpus));
                session =
                    NativeText.trainerCreate(text, corpus, documents.length, training.numbers(),
                                             training.seed, Utf8.name(training.trainable));
                dataset = NativeText.corpusCut(corpus, session);
            } finally {
                if (dataset == 0)
                    destroy(session);
            }
        }

        void destroy(long trainer) {
            Native.sessionDestroy(trainer);
            NativeText.corpusDestroy(corpus);
            NativeText.destroy(text);
        }
    }

    public LanguageTrainer(Model model, Corpus corpus, Training training) {
        this(model, corpus, training, new Options(), new TextOptions());
    }

    public LanguageTrainer(Model model, Corpus corpus, Training training, Options options,
                           TextOptions text) {
        this(new Parts(model, corpus, training, options, text), model);
    }

    private LanguageTrainer(Parts parts, Model model) {
        super(parts.session, parts::destroy, model);
        dataset = parts.dataset;
    }

    /** Trains on the corpus. */
    public FitReport fit(Fit how) {
        return fit(null, dataset, null, how);
    }
}
