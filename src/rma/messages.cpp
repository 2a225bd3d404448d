#include "rma/messages.hpp"

#include "rma/batch.hpp"
#include "transport/address.hpp"

namespace farside::rma {
namespace {

using Body = decltype(Message::body);

template <std::size_t... kinds>
bool choose_kind(Body& body, std::size_t kind, std::index_sequence<kinds...> /*all*/) {
    return ((kind == kinds && (body.emplace<kinds>(), true)) || ...);
}

std::size_t bytes_in(const std::vector<Extent>& extents) {
    std::size_t total = 0;
    for (const Extent& extent : extents) total += extent.bytes;
    return total;
}

bool is_valid(const Put& put) { return bytes_in(put.extents) == put.data.size(); }
bool is_valid(const Get& get) {
    return bytes_in(get.extents) <= largest_message - Message::overhead;
}
bool is_valid(const Update& update) {
    return update.atomic.op <= AtomicOp::bit_xor &&
           (update.atomic.width == 4 || update.atomic.width == 8);
}
bool is_valid(const Records& batch) {
    RecordReader reader(batch.records);
    std::size_t fetched = 0;
    for (Record record; reader.next(record);) fetched += record.fetches ? record.bytes : 0;
    return reader.sound() && fetched <= largest_message - Message::overhead;
}
bool is_valid(const Reply& reply) { return reply.fault <= Fault::unsupported; }
bool is_valid(const auto& /*other*/) { return true; }

}  // namespace

void Message::encode(Blob& out) const {
    out.clear();
    Encoder encoder(out);
    encoder(version, static_cast<std::uint8_t>(body.index()), to);
    std::visit(encoder, body);
}

Message Message::decode(ByteView bytes) {
    Message message;
    std::uint8_t found_version = 0;
    std::uint8_t kind = 0;
    Decoder decoder(bytes, "message");
    decoder(found_version, kind, message.to);
    decoder.require(
        found_version == version &&
        choose_kind(message.body, kind, std::make_index_sequence<std::variant_size_v<Body>>()));
    std::visit(decoder, message.body);
    decoder.finish();
    decoder.require(std::visit([](const auto& body) { return is_valid(body); }, message.body));
    return message;
}

}  // namespace farside::rma
