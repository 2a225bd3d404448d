#include "rma/messages.hpp"

namespace farside::rma {
namespace {

using Body = decltype(Message::body);

template <std::size_t... kinds>
bool choose_kind(Body& body, std::size_t kind, std::index_sequence<kinds...> /*all*/) {
    return ((kind == kinds && (body.emplace<kinds>(), true)) || ...);
}

}  // namespace

void Message::encode(Blob& out) const {
    out.clear();
    Encoder encoder(out);
    encoder(version, static_cast<std::uint8_t>(body.index()), to, window);
    encoder(receipt);
    std::visit(encoder, body);
}

Message Message::decode(ByteView bytes) {
    Message message;
    std::uint8_t found_version = 0;
    std::uint8_t kind = 0;
    Decoder decoder(bytes, "message");
    decoder(found_version, kind, message.to, message.window, message.receipt);
    decoder.require(
        found_version == version &&
        choose_kind(message.body, kind, std::make_index_sequence<std::variant_size_v<Body>>()));
    std::visit(decoder, message.body);
    decoder.finish();
    const auto* const reply = std::get_if<Reply>(&message.body);
    decoder.require(message.window != 0 && message.window <= Request::widest_window &&
                    (reply == nullptr || reply->fault <= Fault::unsupported));
    return message;
}

}  // namespace farside::rma
