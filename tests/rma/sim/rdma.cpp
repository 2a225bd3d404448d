// A rail with the rules of RDMA. Packets keep no order. A NIC reaches memory whatever its process
// is doing, for as long as the key lasts. A write that has failed may land long afterwards, and
// immediate data may be lost.

#include <algorithm>

#include "network.hpp"

namespace farside::sim {
namespace {

class RdmaEndpoint final : public SimulatedEndpoint {
  public:
    RdmaEndpoint(Network& network, Nic& nic, std::function<void()> wake)
        : SimulatedEndpoint(network, nic, std::move(wake)) {
        move_origin();
    }

    Post send(Destination destination, const Outgoing& message) override {
        check_post(destination, message.size());
        if (network_.find(number_) == nullptr) return Post::done;
        if (nic_.queue_is_full) return Post::retry;
        Nic& far = *network_.nics.at(destination);
        const Nic::Cut cut = network_.cut_between(nic_, far);
        if (cut == Nic::Cut::errors)
            report([destination](EndpointEvents& events) {
                events.on_lost(destination, "link error");
            });
        if (cut == Nic::Cut::silence || (cut == Nic::Cut::errors && world_.one_in(2)))
            return Post::done;
        const Clock::duration late = cut == Nic::Cut::errors ? lateness() : 0ms;
        world_.after(late + travel(network_, nic_, far, message.size()),
                     [&network = network_, destination, bytes = message.joined()]() mutable {
                         SimulatedEndpoint* const receiver = network.find(destination);
                         if (receiver == nullptr) return;
                         receiver->report([bytes = std::move(bytes)](EndpointEvents& events) {
                             events.deliver(bytes);
                         });
                     });
        return Post::done;
    }

    std::size_t transfer(Destination destination, const Transfer& transfer) override {
        check_post(destination, 0);
        const auto is_for_peer = [&](const auto& entry) {
            return entry.second.destination == destination;
        };
        const auto queued = static_cast<std::size_t>(std::ranges::count_if(posted_, is_for_peer));
        if (nic_.queue_is_full || queued >= network_.rules.queue_depth) return 0;
        const std::size_t count =
            std::min(transfer.pieces.size(), network_.rules.queue_depth - queued);
        for (const Piece& piece : transfer.pieces.first(count)) {
            const std::uint64_t serial = ++network_.last_name;
            Posted& posted = posted_[serial] = {transfer,
                                                {static_cast<std::byte*>(piece.local), piece.bytes},
                                                transfer.base + piece.offset,
                                                destination,
                                                origin_number_};
            posted.transfer.pieces = {};
            check_descriptor(posted);
            later(world_.up_to(network_.rules.jitter),
                  [serial](RdmaEndpoint& self) { self.launch(serial); });
        }
        return count;
    }

    // The packets that have left go on.
    void take_back(void* context) override {
        if (find_piece_of(context) == posted_.end()) return;
        for (auto piece = find_piece_of(context); piece != posted_.end();
             piece = find_piece_of(context))
            finish(piece->first, "taken back");
        move_origin();
    }

  private:
    struct Posted {
        Transfer transfer;
        os::Bytes local;  // one of its pieces
        std::uint64_t address = 0;
        Destination destination = 0;
        std::uint64_t origin = 0;
    };

    std::map<std::uint64_t, Posted>::iterator find_piece_of(void* context) {
        return std::ranges::find(posted_, context,
                                 [](const auto& entry) { return entry.second.transfer.context; });
    }

    static Clock::duration travel(Network& network, Nic& from, Nic& to, std::size_t bytes) {
        return network.cross(from, to, bytes) + network.rules.latency + from.delay + to.delay +
               network.world.up_to(network.rules.jitter);
    }
    Clock::duration lateness() { return world_.up_to(network_.rules.latest_write); }

    static void tell(Network& network, std::uint64_t name, Clock::duration delay,
                     std::function<void(RdmaEndpoint&)> event) {
        network.world.after(delay, [&network, name, event = std::move(event)] {
            if (SimulatedEndpoint* const self = network.find(name))
                event(static_cast<RdmaEndpoint&>(*self));
        });
    }
    void later(Clock::duration delay, std::function<void(RdmaEndpoint&)> event) {
        tell(network_, number_, delay, std::move(event));
    }

    void move_origin() {
        origin_number_ = ++network_.last_name;
        origin_ = {name_for(origin_number_), origin_.serial + 1};
    }

    void check_descriptor(const Posted& posted) const {
        const Transfer& transfer = posted.transfer;
        if (!network_.rules.needs_descriptors) return;
        const auto found = nic_.keys.find(reinterpret_cast<std::uint64_t>(transfer.descriptor));
        if (found == nic_.keys.end() || !os::contains(found->second.range, posted.local) ||
            (!transfer.write && !found->second.writable)) {
            throw Violation("a transfer's local memory is not registered");
        }
    }

    void launch(std::uint64_t serial) {
        const auto found = posted_.find(serial);
        if (found == posted_.end()) return;
        const Posted posted = found->second;
        const Transfer& transfer = posted.transfer;
        check_descriptor(posted);
        Nic& far = *network_.nics.at(posted.destination);
        const Nic::Cut cut = network_.cut_between(nic_, far);
        if (cut == Nic::Cut::silence) return;
        Clock::duration delay =
            travel(network_, nic_, far, transfer.write ? posted.local.size() : 32);
        if (cut == Nic::Cut::errors || nic_.transfers_fail || far.transfers_fail) {
            finish(serial, "link error");
            ++network_.failed_transfers;
            delay += lateness();
        }
        Blob data;
        if (transfer.write) data.assign(posted.local.begin(), posted.local.end());
        tell(network_, posted.destination, delay,
             [from = number_, serial, posted, data = std::move(data)](RdmaEndpoint& target) {
                 target.serve(from, serial, posted, data);
             });
    }

    void serve(std::uint64_t from, std::uint64_t serial, const Posted& posted, const Blob& data) {
        const Transfer& transfer = posted.transfer;
        const auto key = nic_.keys.find(transfer.key);
        const bool allowed = key != nic_.keys.end() && knows(posted.origin);
        Blob fetched;
        if (allowed) {
            const os::Bytes range = key->second.range;
            if (posted.address + posted.local.size() > range.size())
                throw Violation("a transfer runs past its registration");
            const os::Bytes memory = range.subspan(posted.address, posted.local.size());
            std::ranges::copy(data, memory.begin());
            if (!transfer.write) fetched.assign(memory.begin(), memory.end());
            if (transfer.immediate && !(nic_.loses_immediates && world_.one_in(3)))
                report([data = *transfer.immediate](EndpointEvents& events) {
                    events.on_immediate(data);
                });
        } else {
            ++network_.refused_transfers;
        }
        Nic& far = *network_.nics.at(from);
        if (network_.cut_between(nic_, far) != Nic::Cut::none) return;
        tell(network_, from, travel(network_, nic_, far, 32 + fetched.size()),
             [serial, allowed, fetched](RdmaEndpoint& initiator) {
                 const auto found = initiator.posted_.find(serial);
                 if (found == initiator.posted_.end()) return;
                 initiator.check_descriptor(found->second);
                 std::ranges::copy(fetched, found->second.local.begin());
                 initiator.finish(serial, allowed ? "" : "remote access error");
             });
    }

    void finish(std::uint64_t serial, const char* error) {
        void* const context = posted_.extract(serial).mapped().transfer.context;
        const char*& first_error = errors_.try_emplace(context, "").first->second;
        if (*first_error == 0) first_error = error;
        if (find_piece_of(context) != posted_.end()) return;
        report([context, first_error](EndpointEvents& events) {
            events.on_done(context, first_error);
        });
        errors_.erase(context);
    }

    std::map<std::uint64_t, Posted> posted_;
    std::map<void*, const char*> errors_;  // by context
    std::uint64_t origin_number_ = 0;
};

}  // namespace

std::unique_ptr<Endpoint> open_rdma_endpoint(Network& network, Nic& nic,
                                             std::function<void()> wake) {
    return std::make_unique<RdmaEndpoint>(network, nic, std::move(wake));
}

}  // namespace farside::sim
