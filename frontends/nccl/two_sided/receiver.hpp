#pragma once

#include <optional>

#include "nccl/loopback.hpp"
#include "nccl/two_sided/connection.hpp"

namespace farside::nccl {

class Receiver final : public Connection {
  public:
    // Answers the call.
    Receiver(Network& network, const RailSet& device, const Call& call);

    struct Wanted {
        os::Bytes buffer;
        int tag = 0;
        const void* memory = nullptr;
    };
    // Null if it has to wait for a free request.
    Request* start(std::span<const Wanted> group);
    // Makes what those buffers have received visible to the GPU. Null if that needs nothing.
    Request* flush(std::span<const Wanted> group);

  private:
    // A buffer that has been offered.
    struct Slot {
        os::Bytes buffer;
        int tag = 0;
        const LocalRegion* region = nullptr;
        bool deregistered = false;
        std::uint64_t offer = 0;
        std::uint16_t word = 0;

        bool on_gpu() const { return region != nullptr && region->key.backing == Backing::device; }
        std::size_t offset() const {
            return buffer.empty() ? 0 : os::start_of(buffer) - os::start_of(region->range);
        }
    };
    struct Receive : Request {
        std::size_t count = 0;  // 0 for a flush
        std::array<Slot, most_grouped> slots;
        std::uint64_t mark = 0;  // of a flush
    };
    // An eager send that has to wait.
    struct Parcel {
        int tag;
        rma::Buffer data;
    };

    Slot describe(const Wanted& wanted) const;
    void offer(Slot& slot);
    void place(Slot& slot, ByteView data);
    void stage();
    std::atomic_ref<std::uint64_t> word_of(const Slot& slot) {
        return std::atomic_ref(words_.at(slot.word));
    }

    // Reading is for flushes, and for rails that read their writes back.
    Rights rights() const override { return Rights::read_write; }
    void on_registered(const LocalRegion& region) override;
    void let_go(const LocalRegion* region) override;
    void on_message(const Message& message) override;
    bool try_finish(Request& request, int* sizes) override;
    bool needs_peer(Request& request) override;

    const RailSet device_;
    std::array<std::uint64_t, most_buffers> words_{};
    std::shared_ptr<const LocalRegion> words_region_;
    RequestPool<Receive, abi::most_requests> receives_;
    RequestPool<Receive, abi::most_requests> flushes_;
    std::uint64_t offers_made_ = 0;
    recycled::Vector<Slot*> open_;    // that no message has taken, in the order of their offers
    recycled::Vector<Parcel> early_;  // that have come before their buffers

    // An early message's data reaches a GPU through the NIC, one message at a time.
    std::unique_ptr<Loopback> loopback_;
    recycled::Deque<std::pair<Slot*, rma::Buffer>> for_gpu_;
    std::optional<std::uint64_t> staging_mark_;  // of the first
};

}  // namespace farside::nccl
