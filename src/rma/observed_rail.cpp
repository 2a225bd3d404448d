#include "rma/observed_rail.hpp"

#include "base/log.hpp"
#include "rma/packet_text.hpp"

namespace farside::rma {

ObservedRail::ObservedRail(std::unique_ptr<Rail> rail, std::string process,
                           const Settings& settings, std::shared_ptr<os::CpuCounters> counters)
    : rail_(std::move(rail)),
      process_(std::move(process)),
      logs_(settings.log_packets),
      counts_(settings.stats),
      counters_(std::move(counters)) {
    info_ = rail_->info();
}

bool ObservedRail::send(Destination destination, Parts message, int file) {
    const Reading start = read();
    if (!rail_->send(destination, message, file)) return false;
    std::size_t bytes = 0;
    for (const ByteView part : message) bytes += part.size();
    charge(sending_, bytes, start);
    if (logs_) log_packet("sends", joined(message));
    return true;
}

Post ObservedRail::transfer(Destination destination, const Transfer& transfer) {
    const Reading start = read();
    const Post post = rail_->transfer(destination, transfer);
    if (post != Post::done && post != Post::posted) return post;
    charge(transferring_, transfer.local.size(), start);
    if (logs_) {
        log("{}: {} {} {} bytes in transfer {}", process_, info_.address.name,
            transfer.write ? "writes" : "reads", transfer.local.size(), transfer.serial);
    }
    return post;
}

bool ObservedRail::restart(RailEvents& events) {
    events_ = &events;
    const bool restarted = rail_->restart(*this);
    info_.address.endpoint = rail_->info().address.endpoint;
    return restarted;
}

bool ObservedRail::poll(RailEvents& events) {
    events_ = &events;
    const Reading start = read();
    if (!rail_->poll(*this)) return false;
    charge(completing_, std::exchange(received_, 0), start);
    return true;
}

void ObservedRail::on_message(Rail& /*rail*/, ByteView message, os::Fd file) {
    received_ += message.size();
    if (logs_) log_packet("gets", message);
    events_->on_message(*this, message, std::move(file));
}

void ObservedRail::on_transfer(std::uint64_t serial, std::string_view error) {
    if (logs_) {
        log("{}: {} ends transfer {}{}{}", process_, info_.address.name, serial,
            error.empty() ? "" : ": ", error);
    }
    events_->on_transfer(serial, error);
}

void ObservedRail::on_lost(Rail& /*rail*/, Destination destination, std::string_view why) {
    if (logs_) log("{}: {} loses a link: {}", process_, info_.address.name, why);
    events_->on_lost(*this, destination, why);
}

void ObservedRail::log_packet(const char* verb, ByteView bytes) const {
    for (const std::string& line : describe_packet(bytes))
        log("{}: {} {} {}", process_, info_.address.name, verb, line);
}

ObservedRail::Reading ObservedRail::read() const {
    return counts_ ? Reading{Clock::now(), counters_->read()} : Reading{};
}

void ObservedRail::charge(Cost& cost, std::size_t bytes, const Reading& start) const {
    if (!counts_) return;
    const Reading end = read();
    cost.tally.add(bytes, end.time - start.time);
    if (!start.counts || !end.counts) return;
    const auto [cycles, instructions] = cost.counts.value_or(os::CpuCounters::Pair{});
    cost.counts = {cycles + (*end.counts)[0] - (*start.counts)[0],
                   instructions + (*end.counts)[1] - (*start.counts)[1]};
}

void ObservedRail::print_statistics() const {
    for (const auto& [path, cost] : {std::pair{"sending", sending_},
                                     {"posting transfers", transferring_},
                                     {"completing", completing_}}) {
        if (cost.tally.calls == 0) continue;
        log("{}: stats: rail {}, {}: {}{}", process_, info_.address.name, path, cost.tally.text(),
            cost.counts
                ? fmt::format(", {} cycles, {} instructions", (*cost.counts)[0], (*cost.counts)[1])
                : "");
    }
}

}  // namespace farside::rma
