#include "nccl/letters.hpp"

namespace farside::nccl {

void encode(const Letter& letter, Blob& text) {
    text.clear();
    Encoder encoder(text);
    encoder(static_cast<std::uint8_t>(letter.index()));
    std::visit(encoder, letter);
}

Letter decode(ByteView text) {
    Decoder decoder(text, "letter");
    std::uint8_t kind = 0;
    decoder(kind);
    Letter letter;
    decoder.take_alternative(kind, letter);
    decoder.finish();
    return letter;
}

}  // namespace farside::nccl
