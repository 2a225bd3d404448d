#include "job/races/inspector.hpp"

#include "base/bytes.hpp"
#include "base/log.hpp"

namespace farside::job::races {
namespace {

constexpr std::string_view request_name = "access for the race detector";

// The clock and the data follow these.
void fields_of(auto& request, auto&& codec) {
    codec(request.access, request.address.segment, request.address.offset, request.blocks.count,
          request.blocks.bytes, request.blocks.stride, request.atomic.op, request.atomic.width,
          request.atomic.operand, request.atomic.expected, request.observes);
}

constexpr std::uint64_t same_clock = UINT64_MAX;

}  // namespace

Inspector::Inspector(Job& job, std::size_t most_bytes, Reporter::LineOf line_of)
    : job_(job),
      most_bytes_(most_bytes),
      shadow_(most_bytes, std::bind_front(&Inspector::on_race, this)),
      messenger_(job, std::bind_front(&Inspector::handle, this)),
      reporter_(job.pe(), job.pes(), messenger_, line_of) {
    job.world().sync();
}

Observation Inspector::submit(int pe, const Request& request, bool urgent) {
    const Access& access = request.access;
    // Its clock may say that an access has ended, so that one's record must be in place.
    if (access.releases() && last_ended_ > flushed_) flush();
    if (pe == job_.pe()) {
        const std::scoped_lock lock(mutex_);
        return carry_out(request);
    }

    std::unique_lock lock(send_mutex_);
    const bool known =
        std::exchange(clocks_sent_[{pe, access.thread.number}], access.clock) == access.clock;
    const ByteView clock = known ? ByteView() : access.clock->bytes();
    Blob body;
    body.reserve(sizeof request + clock.size() + request.data.size());
    fields_of(request, Encoder{body});
    Encoder{body}(known ? same_clock : clock.size());
    body.insert(body.end(), clock.begin(), clock.end());
    body.insert(body.end(), request.data.begin(), request.data.end());
    if (!request.observes) {
        messenger_.post(pe, Topic::access, body, urgent);
        const std::uint64_t number = ++sent_;
        if (access.ends_at_return) last_ended_ = number;
        if (access.writes()) last_write_ = number;
        return {};
    }
    const Messenger::Question question = messenger_.ask(pe, Topic::access, body);
    lock.unlock();

    const Blob answer = messenger_.await(question);
    Observation observation;
    Decoder decode(answer, request_name);
    decode(observation.old_value);
    observation.known = VectorClock::from(decode.take_rest());
    return observation;
}

void Inspector::flush() {
    const std::uint64_t sent = sent_;
    if (sent == flushed_) return;
    messenger_.flush();
    flushed_ = sent;
}

void Inspector::flush_writes() {
    if (last_write_ > flushed_) flush();
}

void Inspector::handle(const Messenger::Message& message) {
    if (message.topic != Topic::access) {
        reporter_.handle(message);
        return;
    }
    Request request;
    Decoder decode(message.body, request_name);
    fields_of(request, decode);
    std::uint64_t clock_bytes = 0;
    decode(clock_bytes);

    const std::scoped_lock lock(mutex_);
    auto& clock = clocks_received_[{message.sender, request.access.thread.number}];
    if (clock_bytes != same_clock)
        clock = std::make_shared<VectorClock>(VectorClock::from(decode.take_bytes(clock_bytes)));
    request.access.clock = clock;
    request.data = decode.take_rest();

    const auto segments = job_.memory().segments();
    const Blocks& blocks = request.blocks;
    const std::size_t width = request.atomic.width;
    decode.require(clock && request.access.thread.pe == message.sender && !blocks.empty() &&
                   request.address.segment < segments.size() &&
                   request.data.size() <= blocks.bytes && width <= blocks.bytes &&
                   (width == 0 || width == 4 || width == 8) &&
                   request.atomic.op <= AtomicOp::bit_xor);
    job_.memory().locate(segments[request.address.segment].start + request.address.offset,
                         blocks.count, blocks.bytes, blocks.stride, job::Access::write);

    const Observation observation = carry_out(request);
    if (!request.observes) return;
    messenger_.answer(message, [observation] {
        Blob answer;
        Encoder{answer}(observation.old_value);
        const ByteView known = observation.known.bytes();
        answer.insert(answer.end(), known.begin(), known.end());
        return answer;
    });
}

Observation Inspector::carry_out(const Request& request) {
    std::byte* const first = job_.memory().pointer(request.address, job_.pe());
    const auto start = reinterpret_cast<std::uintptr_t>(first);
    Observation observation;
    // First, since the record may take the place of the writes that it sees.
    if (request.observes) shadow_.observe({start, start + request.blocks.bytes}, observation.known);
    record_blocks(request.access, first, request.blocks, true);
    cpu::copy(first, request.data.data(), request.data.size());
    if (request.atomic.width != 0) observation.old_value = cpu::apply(request.atomic, first);
    return observation;
}

void Inspector::on_race(const Access& earlier, const Access& later, std::uintptr_t address) {
    reporter_.on_race(earlier, later, address);
    if (later.kind == Kind::program && !later.writes() && later.thread.pe == job_.pe() &&
        earlier.is_delivery() && (earlier.is_one_word || earlier.kind == Kind::atomic))
        polled_.push_back(address);
}

std::optional<VectorClock> Inspector::record(const Access& access, std::span<const Range> ranges,
                                             bool stay) {
    const std::scoped_lock lock(mutex_);
    shadow_.record(access, ranges, stay);
    warn_of_forgetting();
    if (polled_.empty()) return std::nullopt;
    VectorClock known;
    for (const std::uintptr_t flag : std::exchange(polled_, {}))
        shadow_.observe({flag, flag + 1}, known);
    return known;
}

void Inspector::record(const Access& access, const void* first, const Blocks& blocks, bool stay) {
    const std::scoped_lock lock(mutex_);
    record_blocks(access, first, blocks, stay);
}

void Inspector::record_blocks(const Access& access, const void* first, const Blocks& blocks,
                              bool stay) {
    std::array<Range, 256> ranges;  // NOLINT(*-member-init): filled as needed
    std::size_t count = 0;
    auto start = reinterpret_cast<std::uintptr_t>(first);
    for (std::size_t block = 0; block < blocks.count; ++block) {
        if (count != 0 && ranges[count - 1].end == start) {
            ranges[count - 1].end += blocks.bytes;
        } else {
            if (count == ranges.size())
                shadow_.record(access, {ranges.data(), std::exchange(count, 0)}, stay);
            ranges[count++] = {start, start + blocks.bytes};
        }
        start += static_cast<std::uintptr_t>(blocks.stride);
    }
    shadow_.record(access, {ranges.data(), count}, stay);
    warn_of_forgetting();
}

void Inspector::warn_of_forgetting() {
    if (!shadow_.has_forgotten() || std::exchange(has_warned_, true)) return;
    log("warning: PE {}: the race detector has filled its {} and forgotten some accesses, so it "
        "may miss races; raise FARSIDE_RACE_MEMORY",
        job_.pe(), format_bytes(most_bytes_));
}

}  // namespace farside::job::races
