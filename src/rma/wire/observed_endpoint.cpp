#include "rma/wire/observed_endpoint.hpp"

#include "base/log.hpp"
#include "rma/wire/message.hpp"
#include "rma/wire/packet_text.hpp"

namespace farside::rma {
namespace {

std::string name_of_post(const void* context) {
    return fmt::format("#{:04x}", (reinterpret_cast<std::uintptr_t>(context) >> 4) & 0xffff);
}

}  // namespace

ObservedEndpoint::ObservedEndpoint(std::unique_ptr<Endpoint> inner, std::string process,
                                   std::string rail, const Settings& settings,
                                   std::shared_ptr<os::CpuCounters> counters)
    : inner_(std::move(inner)),
      process_(std::move(process)),
      rail_(std::move(rail)),
      logs_(settings.log_packets),
      counts_(settings.stats),
      counters_(std::move(counters)) {}

Post ObservedEndpoint::send(Destination destination, const Outgoing& message) {
    const Reading start = read();
    const Post post = inner_->send(destination, message);
    if (post == Post::retry) return post;
    charge(sending_, message.size(), start);
    if (logs_) log_packet("sends", message.joined(), message.size());
    return post;
}

std::size_t ObservedEndpoint::transfer(Destination destination, const Transfer& transfer) {
    const Reading start = read();
    const std::size_t posted = inner_->transfer(destination, transfer);
    if (posted == 0) return 0;
    std::size_t bytes = 0;
    for (const Piece& piece : transfer.pieces.first(posted)) bytes += piece.bytes;
    charge(transferring_, bytes, start);
    if (logs_) {
        log("{}: {} {} {} bytes in transfer {}", process_, rail_,
            transfer.write ? "writes" : "reads", bytes, name_of_post(transfer.context));
    }
    return posted;
}

void ObservedEndpoint::note_copy(bool write, std::size_t bytes, Clock::duration time) {
    if (counts_) transferring_.tally.add(bytes, time);
    if (logs_) log("{}: {} {} {} bytes", process_, rail_, write ? "writes" : "reads", bytes);
}

bool ObservedEndpoint::poll(EndpointEvents& events) {
    events_ = &events;
    const Reading start = read();
    if (!inner_->poll(*this)) return false;
    charge(completing_, std::exchange(received_, 0), start);
    return true;
}

std::optional<EndpointEvents::Places> ObservedEndpoint::place(ByteView head,
                                                              std::size_t payload_bytes,
                                                              std::size_t arrived) {
    return events_->place(head, payload_bytes, arrived);
}

void ObservedEndpoint::on_placed(ByteView head) {
    const std::size_t total = Head::of_placed(head).payload_bytes + head.size();
    received_ += total;
    if (logs_) log_packet("gets", head, total);
    events_->on_placed(head);
}

void ObservedEndpoint::on_message(ByteView message, int file) {
    received_ += message.size();
    if (logs_) log_packet("gets", message, message.size());
    events_->on_message(message, file);
}

void ObservedEndpoint::on_done(void* context, std::string_view error) {
    if (logs_) {
        log("{}: {} ends transfer {}{}{}", process_, rail_, name_of_post(context),
            error.empty() ? "" : ": ", error);
    }
    events_->on_done(context, error);
}

void ObservedEndpoint::on_lost(Destination destination, std::string_view why) {
    if (logs_) log("{}: {} loses a link: {}", process_, rail_, why);
    events_->on_lost(destination, why);
}

void ObservedEndpoint::log_packet(const char* verb, ByteView bytes, std::size_t total) const {
    for (const std::string& line : describe_packet(bytes, total))
        log("{}: {} {} {}", process_, rail_, verb, line);
}

ObservedEndpoint::Reading ObservedEndpoint::read() const {
    return counts_ ? Reading{Clock::now(), counters_->read()} : Reading{};
}

void ObservedEndpoint::charge(Cost& cost, std::size_t bytes, const Reading& start) const {
    if (!counts_) return;
    const Reading end = read();
    cost.tally.add(bytes, end.time - start.time);
    if (!start.counts || !end.counts) return;
    const auto [cycles, instructions] = cost.counts.value_or(os::CpuCounters::Pair{});
    cost.counts = {cycles + (*end.counts)[0] - (*start.counts)[0],
                   instructions + (*end.counts)[1] - (*start.counts)[1]};
}

void ObservedEndpoint::print_statistics() const {
    for (const auto& [path, cost] : {std::pair{"sending", sending_},
                                     {"posting transfers", transferring_},
                                     {"completing", completing_}}) {
        if (cost.tally.calls == 0) continue;
        log("{}: stats: rail {}, {}: {}{}", process_, rail_, path, cost.tally.text(),
            cost.counts
                ? fmt::format(", {} cycles, {} instructions", (*cost.counts)[0], (*cost.counts)[1])
                : "");
    }
}

}  // namespace farside::rma
