#include "nccl/network.hpp"

#include <unistd.h>

#include "base/log.hpp"
#include "os/identity.hpp"

namespace farside::nccl {
namespace {

std::string name_of_this_process() {
    return fmt::format("process {} on {}", ::getpid(), os::host_name());
}

// Within a host, NCCL has ways of its own.
std::shared_ptr<rma::Engine> open_engine(Settings settings, const std::string& name) {
    if (settings.transport == Transport::shm)
        throw Error(Fault::unsupported, "FARSIDE_TRANSPORT=shm leaves it no rail; unset that");
    settings.network_only = true;
    return rma::Engine::open(settings, name, [](std::size_t /*rail*/, const std::string& warning) {
        log("warning: {}", warning);
    });
}

}  // namespace

Network::Network(Settings settings)
    : name_(name_of_this_process()),
      timeout_(settings.timeout),
      engine_(open_engine(std::move(settings), name_)),
      devices_(engine_->rails()) {
    engine_->open_door(*this);
}

Party Network::party(const Box& box, const RailSet& device, Blob& storage) const {
    for (std::size_t rail = 0; rail < device.size(); ++rail) {
        if (device[rail]) storage.push_back(static_cast<std::byte>(rail));
    }
    return {box.number(), name_, engine_->address(), storage};
}

std::shared_ptr<Link> Network::link(const RailSet& device, const Party& party) {
    rma::Preference preference{device, {}};
    for (const std::byte rail : party.rails)
        preference.theirs.set(std::to_integer<std::size_t>(rail));
    return link(party.address, party.name, preference);
}

std::shared_ptr<Link> Network::loop(std::size_t rail) {
    const RailSet only = RailSet().set(rail);
    return link(engine_->address(), "this process", {only, only});
}

std::shared_ptr<Link> Network::link(ByteView address, const std::string& name,
                                    const rma::Preference& preference) {
    const Address unpacked = Address::unpack(address);
    const std::scoped_lock lock(mutex_);
    for (auto [known, end] = links_.equal_range(unpacked.engine); known != end; ++known) {
        std::shared_ptr<Link> link = known->second.link.lock();
        if (link && known->second.preference == preference && link->status().ok()) return link;
    }
    std::erase_if(links_, [](const auto& known) { return known.second.link.expired(); });
    auto link = std::make_shared<Link>(*engine_, unpacked, name, preference);
    links_.emplace(unpacked.engine, Known{preference, link});
    return link;
}

void Network::send_overdue() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return;
    for (const auto& [engine, known] : links_) {
        if (const std::shared_ptr<Link> link = known.link.lock()) link->try_push();
    }
}

void Network::close() {
    engine_->wait([&] { return !engine_->busy(); }, Clock::now() + timeout_);
    engine_->close(true);
}

}  // namespace farside::nccl
