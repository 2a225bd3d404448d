#include "rma/packet_text.hpp"

#include <fmt/format.h>

#include <array>

#include "rma/messages.hpp"
#include "rma/record_reader.hpp"

namespace farside::rma {
namespace {

std::string tag(std::uint64_t secret) { return fmt::format("#{:04x}", secret & 0xffff); }

std::string text_of(const Hello& hello) {
    return fmt::format("hello from caller {}, answer to {}", tag(hello.caller), tag(hello.cookie));
}
std::string text_of(const Goodbye& /*goodbye*/) { return "goodbye"; }
std::string text_of(const Records& batch) {
    return fmt::format("request {}: {}{}", batch.number, batch.stripe ? "stripe" : "batch",
                       batch.prompt ? ", answer at once" : "");
}
std::string text_of(const Borrow& borrow) {
    return fmt::format("request {}: borrow region {} as loan {}", borrow.number, tag(borrow.region),
                       tag(borrow.loan));
}
std::string text_of(const GiveBack& back) { return "give back loan " + tag(back.loan); }
std::string text_of(const Welcome& welcome) {
    return fmt::format("welcome, send to {}; {} rails have moved", tag(welcome.token),
                       welcome.moves.size());
}
std::string text_of(const Reply& reply) {
    return fmt::format("reply {}: {}", reply.number,
                       reply.fault == Fault::none
                           ? "done"
                           : fmt::format("refused with fault {}", static_cast<int>(reply.fault)));
}
std::string text_of(const Recall& recall) { return "recall loan " + tag(recall.loan); }
std::string text_of(const Closing& /*closing*/) { return "closing"; }
std::string text_of(const Blank& /*blank*/) { return "blank"; }

std::string text_of(const Record& record) {
    constexpr std::array atomics{"load", "store", "swap", "compare and swap",
                                 "add",  "and",   "or",   "xor"};
    switch (record.kind) {
        case Record::Kind::region:
            return "in region " + tag(record.offset);
        case Record::Kind::letter:
            return fmt::format("letter of {} bytes for box {}", record.bytes, tag(record.offset));
        case Record::Kind::atomic:
            return fmt::format("atomic {}{} on {} bytes at {}",
                               atomics.at(static_cast<std::size_t>(record.atomic.op)),
                               record.fetches ? ", fetching," : "", record.bytes, record.offset);
        case Record::Kind::accumulate:
            return fmt::format("accumulate {} bytes at {}", record.bytes, record.offset);
        default:
            return fmt::format("{} {} bytes at {}", record.fetches ? "get" : "put", record.bytes,
                               record.offset);
    }
}

std::string text_of(const Receipt& receipt) {
    std::string text;
    for (unsigned i = 0; i < Request::widest_window; ++i) {
        if ((receipt.applied >> i & 1) == 0) continue;
        text += fmt::format("{} {}", text.empty() ? "; receipt for" : ",", receipt.first + i);
    }
    return text;
}

}  // namespace

std::vector<std::string> describe_packet(ByteView bytes) {
    std::vector<std::string> lines;
    try {
        const Message message = Message::decode(bytes);
        lines.push_back(
            fmt::format("{} bytes for {}: {}{}; window {}", bytes.size(), tag(message.to),
                        std::visit([](const auto& body) { return text_of(body); }, message.body),
                        text_of(message.receipt), message.window));
        if (std::holds_alternative<Records>(message.body)) {
            RecordReader::for_each(message.payload, [&](const Record& record) {
                lines.push_back("    " + text_of(record));
            });
        }
    } catch (const Error&) {
        lines.push_back(fmt::format("{} bytes that are malformed", bytes.size()));
    }
    return lines;
}

}  // namespace farside::rma
