#include "rma/wire/packet_text.hpp"

#include "rma/wire/message.hpp"
#include "rma/wire/record_reader.hpp"

namespace farside::rma {
namespace {

std::string tag(std::uint64_t secret) { return fmt::format("#{:04x}", secret & 0xffff); }

std::string text_of(const Record& record) {
    constexpr std::array atomics{"load", "store", "swap", "compare and swap",
                                 "add",  "and",   "or",   "xor"};
    switch (record.kind) {
        case Record::Kind::region:
            return "in region " + tag(record.offset);
        case Record::Kind::active_message:
            return fmt::format("active message of {} bytes for box {}", record.bytes,
                               tag(record.offset));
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

std::string text_of_request(const Head& head, ByteView payload) {
    switch (head.kind) {
        case Kind::lease: {
            const auto request = decode<LeaseRequest>(payload);
            return fmt::format("lease region {} as {}", tag(request.region), tag(request.lease));
        }
        case Kind::withdraw:
            return "withdraw a key of region " + tag(decode<Withdraw>(payload).region);
        case Kind::signal: {
            if (payload.empty()) return "take the signal back";
            const auto count =
                decode<Count>(payload.first(std::min(payload.size(), sizeof(Count))));
            return fmt::format("signal once counter {} is at {}", count.counter, count.total);
        }
        case Kind::read:
        case Kind::write:
            return fmt::format("stripe to {} at {} in region {}",
                               head.kind == Kind::read ? "get" : "put", head.offset,
                               tag(head.region));
        case Kind::write_list:
            return fmt::format("stripe to put in {} pieces in region {}", head.offset,
                               tag(head.region));
        default:
            return "batch";
    }
}

std::string text_of(const Head& head, ByteView payload) {
    switch (head.kind) {
        case Kind::hello: {
            const auto hello = decode<Hello>(payload);
            return fmt::format("hello from session {}, answer to {}", tag(hello.session),
                               tag(hello.cookie));
        }
        case Kind::welcome:
            return fmt::format("welcome to epoch {}, send to {}", head.epoch,
                               tag(decode<Welcome>(payload).token));
        case Kind::close:
            return "close";
        case Kind::closed:
            return "closed";
        case Kind::turned_away:
            return "turned away";
        case Kind::goodbye:
            return "goodbye";
        case Kind::recall:
            return "recall lease " + tag(decode<Recall>(payload).lease);
        case Kind::give_back:
            return "give back lease " + tag(decode<GiveBack>(payload).lease);
        case Kind::data:
        case Kind::reply:
            return fmt::format("reply {}: done", head.number);
        case Kind::refusal:
            return fmt::format("reply {}: refused with fault {}", head.number,
                               static_cast<int>(decode<Refusal>(payload).fault));
        case Kind::ack:
            return "blank";
        default:
            return fmt::format("request {}: {}{}", head.number, text_of_request(head, payload),
                               head.prompt != 0 ? ", answer at once" : "");
    }
}

std::string text_of_ack(const Head& head) {
    std::string text;
    for (unsigned i = 0; i < widest_window; ++i) {
        if ((head.acked >> i & 1) == 0) continue;
        text += fmt::format("{} {}", text.empty() ? "; ack for" : ",", head.ack_first + i);
    }
    return text;
}

}  // namespace

std::vector<std::string> describe_packet(ByteView bytes, std::size_t total) {
    std::vector<std::string> lines;
    try {
        const std::optional<Head> head = Head::read(bytes, total);
        if (!head) throw Error(Fault::malformed, "a bad head");
        const ByteView payload = bytes.subspan(head->size());
        lines.push_back(fmt::format("{} bytes for {}: {}{}; window {}", total, tag(head->to),
                                    text_of(*head, payload), text_of_ack(*head), head->window));
        if (head->kind == Kind::batch) {
            RecordReader::for_each(
                payload, [&](const Record& record) { lines.push_back("    " + text_of(record)); });
        }
    } catch (const Error&) {
        lines.push_back(fmt::format("{} bytes that are malformed", total));
    }
    return lines;
}

}  // namespace farside::rma
