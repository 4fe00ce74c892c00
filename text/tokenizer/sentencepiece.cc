#include "tokenizer/sentencepiece.h"

extern "C" {
#include "basics/fail.h"
}

#include <memory>
#include <mutex>
#include <sentencepiece_processor.h>

/* The library exports these, but its header leaves them out. */
namespace sentencepiece::logging {
int GetMinLogLevel();
void SetMinLogLevel(int level);
} // namespace sentencepiece::logging

struct piece_model {
    sentencepiece::SentencePieceProcessor processor;
    std::string unknown_text;
};

namespace {

/* Loading prints when a model fails its own samples. The level is the whole process's. */
class silence {
    static inline std::mutex mutex;
    std::lock_guard<std::mutex> lock{mutex};
    int level = sentencepiece::logging::GetMinLogLevel();

  public:
    silence() {
        sentencepiece::logging::SetMinLogLevel(100);
    }
    ~silence() {
        sentencepiece::logging::SetMinLogLevel(level);
    }
};

template <typename Job> ferry_status guarded(ferry_error *error, Job job) noexcept {
    try {
        return job();
    } catch (const std::bad_alloc &) {
        return TEXT_NO_MEMORY(error);
    } catch (...) {
        return TEXT_FAIL(error, FERRY_BAD_MODEL, "the SentencePiece model is corrupt");
    }
}

ferry_status checked(const sentencepiece::util::Status &status, ferry_error *error) {
    if (status.ok())
        return FERRY_OK;
    return TEXT_FAIL(error, FERRY_BAD_MODEL, "the SentencePiece model is corrupt: %s",
                     status.ToString().c_str());
}

} // namespace

ferry_status piece_model_create(const char *data, size_t bytes, piece_model **created,
                                piece_summary *summary, ferry_error *error) {
    return guarded(error, [&] {
        const silence quiet;
        auto self = std::make_unique<piece_model>();
        auto &processor = self->processor;
        FERRY_TRY(checked(processor.LoadFromSerializedProto({data, bytes}), error));

        int unknown = 0;
        while (unknown + 1 < processor.GetPieceSize() && !processor.IsUnknown(unknown))
            unknown++;
        FERRY_TRY(checked(processor.Decode(std::vector<int>{unknown}, &self->unknown_text), error));
        std::string spaces;
        FERRY_TRY(checked(processor.Decode(std::vector<std::string>(2, "\u2581"), &spaces), error));
        const first_spaces rule = spaces.empty()  ? FIRST_SPACES_DROPPED
                                  : spaces == " " ? FIRST_SPACE_DROPPED
                                                  : FIRST_SPACES_KEPT;
        *summary = {processor.GetPieceSize(), processor.bos_id(), unknown, rule,
                    self->unknown_text.c_str()};
        *created = self.release();
        return FERRY_OK;
    });
}

void piece_model_destroy(piece_model *self) {
    delete self;
}

const char *piece_model_name(const piece_model *self, int32_t token, size_t *bytes, bool *control) {
    const std::string &name = self->processor.IdToPiece(token);
    *bytes = name.size();
    *control = self->processor.IsControl(token);
    return name.data();
}

ferry_status piece_model_encode(const piece_model *self, const char *text, size_t bytes,
                                piece_taker *take, void *user, ferry_error *error) {
    return guarded(error, [&] {
        sentencepiece::ImmutableSentencePieceText result;
        FERRY_TRY(checked(self->processor.Encode({text, bytes}, result.mutable_proto()), error));
        for (size_t i = 0; i < result.pieces_size(); i++) {
            const auto piece = result.pieces(static_cast<int>(i));
            FERRY_TRY(
                take(user, static_cast<int32_t>(piece.id()), piece.begin(), piece.end(), error));
        }
        return FERRY_OK;
    });
}
