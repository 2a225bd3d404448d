#include "rma/messages.hpp"

#include "transport/rail.hpp"

namespace farside::rma {

std::array<ByteView, 3> Message::encode(Blob& heading) const {
    heading.clear();
    Encoder encoder(heading);
    encoder(version, static_cast<std::uint8_t>(body.index()), to, window,
            static_cast<std::uint32_t>(payload.size() + more_payload.size()));
    encoder(receipt);
    std::visit(encoder, body);
    return {heading, payload, more_payload};
}

Blob Message::encode() const {
    Blob heading;
    return joined(encode(heading));
}

Message Message::decode(ByteView bytes) {
    Message message;
    std::uint8_t found_version = 0;
    std::uint8_t kind = 0;
    std::uint32_t payload_bytes = 0;
    Decoder decoder(bytes, "message");
    decoder(found_version, kind, message.to, message.window, payload_bytes, message.receipt);
    decoder.require(found_version == version);
    decoder.take_alternative(kind, message.body);
    message.payload = decoder.take_bytes(payload_bytes);
    decoder.finish();
    const auto* const reply = std::get_if<Reply>(&message.body);
    decoder.require(message.window != 0 && message.window <= Request::widest_window &&
                    (reply == nullptr || reply->fault <= Fault::unsupported));
    return message;
}

}  // namespace farside::rma
