#pragma once

#include <sys/uio.h>
#include <algorithm>

#include <deque>
#include <map>
#include <vector>

#include "base/settings.hpp"
#include "transport/ofi/endpoint.hpp"

namespace farside::ofi {

// One NIC, through a reliable endpoint. It uses only plain messages, reads and writes.
class FabricRail final : public Rail {
  public:
    FabricRail(const Libfabric& library, const fi_info& offer, const Settings& settings);
    FabricRail(const FabricRail&) = delete;
    FabricRail& operator=(const FabricRail&) = delete;
    ~FabricRail() override;

    std::unique_ptr<RailMemory> register_memory(os::Bytes range, const RegionOptions& options,
                                                bool writable) override;
    Destination resolve(ByteView endpoint) override;
    bool send(Destination destination, Parts message, int file) override;
    Post transfer(Destination destination, const Transfer& transfer) override;
    bool is_clogged() override {
        return !std::exchange(queue_has_moved_, false) && posted_ == endpoint_.most_posted();
    }
    bool restart(RailEvents& events) override;
    bool poll(RailEvents& events) override;
    bool sending() const override { return sends_ != 0; }
    int wait_fd() const override { return endpoint_.wait_fd(); }
    bool ready_to_wait() override { return unposted_.empty() && endpoint_.ready_to_wait(); }

  private:
    struct Buffer {
        std::byte* start = nullptr;
        void* descriptor = nullptr;
    };
    // All that the provider may look at until an operation completes.
    struct Slot {
        enum class Use : std::uint8_t { receive, send, transfer };

        fi_context2 for_provider{};  // first, since its address is the operation's context
        Use use = Use::receive;
        bool posted = false;
        iovec local{};
        fi_rma_iov remote{};
        Buffer buffer;
        Destination destination = 0;
        std::uint64_t serial = 0;
    };
    struct Slab {
        os::Mapping pages;
        std::unique_ptr<RailMemory> memory;
    };

    void add_buffers(std::size_t count);
    bool have_buffer();
    Slot* next_slot();
    bool accepted(Slot& slot, ssize_t result, const char* attempt);
    void post_receives();
    void complete(Slot& slot, std::size_t bytes, std::string_view error, RailEvents& events);

    Endpoint endpoint_;
    std::size_t prefix_;  // bytes that the provider keeps at the start of each message
    std::vector<Slab> slabs_;
    std::vector<Buffer> free_buffers_;
    std::deque<Slot> slots_;
    std::vector<Slot*> free_slots_;
    std::vector<Slot*> unposted_;  // receives
    std::size_t posted_ = 0;       // sends and transfers
    std::size_t sends_ = 0;
    std::vector<std::size_t> sends_to_;  // by destination
    bool queue_has_moved_ = false;
    std::size_t empty_polls_ = 0;
    struct ByBytes {
        using is_transparent = void;
        bool operator()(ByteView one, ByteView other) const {
            return std::ranges::lexicographical_compare(one, other);
        }
    };
    std::map<Blob, Destination, ByBytes> destinations_;
};

// The interface's address, if the endpoint has one.
os::IpAddress ip_of(const fi_info& offer);

}  // namespace farside::ofi
