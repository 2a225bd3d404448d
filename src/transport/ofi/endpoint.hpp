#pragma once

#include <deque>
#include <list>

#include "transport/ofi/address_vector.hpp"
#include "transport/ofi/port.hpp"

namespace farside::ofi {

// A worker's use of one NIC.
//
// Closing a port is the only way to have a provider let go of an operation. So peers know only the
// home port, which is never closed, and whatever may have to be taken back leaves by an outlet. An
// outlet that holds such an operation is retired: a new one takes the later posts, and the old one
// is closed once the other peers' have ended. So a stuck peer fails nothing of the others'.
//
// transfers.cpp has its reads and writes, and endpoint.cpp the rest.
class FabricEndpoint final : public Endpoint {
  public:
    explicit FabricEndpoint(FabricDomain& domain);
    FabricEndpoint(const FabricEndpoint&) = delete;
    FabricEndpoint& operator=(const FabricEndpoint&) = delete;
    ~FabricEndpoint() override;

    const Port& home() const { return home_.port; }
    std::size_t max_message() const { return max_message_; }

    Destination resolve(ByteView name) override;
    void release(Destination destination) override;
    Post send(Destination destination, const Outgoing& message) override;
    std::size_t transfer(Destination destination, const Transfer& transfer) override;
    void take_back(void* context) override;
    bool poll(EndpointEvents& events) override;
    void tick() override;
    bool sending() const override { return sends_ != 0 || polls_due_ != 0; }
    int prepare_to_wait() override;

  private:
    static constexpr unsigned polls_after_a_post = 4;

    struct Queue {
        Queue(const FabricDomain& domain, fid_av* addresses, bool receives)
            : port(domain, addresses, receives) {}

        Port port;
        std::size_t posted = 0;
        unsigned polls_due = 0;  // even if nothing is posted, since it may be connecting
        std::optional<unsigned> retired_at;
        // A peer for which the provider refuses every post, and the ticks of the first and the
        // latest.
        struct Refusals {
            Destination destination = 0;
            unsigned first = 0;
            unsigned latest = 0;
        };
        std::optional<Refusals> refusals;
    };
    struct Buffer {
        std::byte* start = nullptr;
        void* descriptor = nullptr;
    };
    // The pieces of one Transfer.
    struct Group {
        void* context = nullptr;
        Destination destination = 0;
        std::size_t posted = 0;
        std::string error;                    // the first
        std::optional<fi_rma_iov> read_back;  // the last byte written, until it has been asked for
    };
    // All that the provider may look at until an operation completes.
    struct Slot {
        enum class Use : std::uint8_t { receive, send, transfer };

        fi_context2 for_provider{};  // first, since its address is the operation's context
        Use use = Use::receive;
        bool unwanted = false;    // its outlet need not wait for it
        unsigned posted_at = 0;   // in ticks
        Queue* queue = nullptr;   // while it is a send or a transfer under way
        void* context = nullptr;  // if it uses the caller's memory
        Group* group = nullptr;   // of a transfer
        Destination destination = 0;
        std::array<iovec, 2> local{};
        std::array<void*, 2> descriptors{};
        fi_rma_iov remote{};
        fi_msg receive{};
        Buffer buffer;
    };
    struct Slab {
        os::Mapping pages;
        std::unique_ptr<RailMemory> memory;
    };

    inline Post inject(Destination destination, ByteView message);
    Post send_in_parts(Destination destination, const Outgoing& message);
    Queue& outlet();
    bool has_outlet();
    std::size_t room_for(const Queue& queue, Destination destination, Slot::Use use) const;
    inline Slot& next_slot(Destination destination, Slot::Use use, void* context);
    inline bool accepted(Slot& slot, Queue& queue, ssize_t result, const char* attempt);
    void note_refusal(Queue& queue, Destination destination);
    Post retry_after(ssize_t result, const char* attempt) const;

    inline bool read_completions(Queue& queue, EndpointEvents& events);
    void on_other_completion(const fi_cq_data_entry& entry, EndpointEvents& events);
    bool read_failure(Queue& queue, EndpointEvents& events);
    bool do_chores(bool received, EndpointEvents& events);
    inline void complete(Slot& slot, std::string_view error, EndpointEvents& events);
    void end_send(const Slot& slot, std::string_view error, EndpointEvents& events);
    bool serve_outlets(EndpointEvents& events);
    bool can_close(const Queue& queue) const;
    void give_up(Slot& slot);

    // transfers.cpp
    inline bool post_piece(Queue& queue, Group& group, const Transfer& transfer, const Piece& piece,
                           bool more);
    void end_piece(Group& group, std::string_view error, EndpointEvents& events);
    void post_read_backs(EndpointEvents& events);

    void add_receives(std::size_t wanted);
    void post_receives();
    void add_buffers(std::size_t count);
    bool have_buffer();

    FabricDomain& domain_;
    const bool is_rdma_;
    const std::size_t prefix_;  // bytes that the provider keeps at the start of each message
    const std::size_t most_posted_;
    const std::size_t longest_inject_;
    const std::size_t longest_bare_inject_;  // without a completion
    AddressVector addresses_;
    std::vector<Slab> slabs_;
    std::vector<Buffer> free_buffers_;
    std::deque<Slot> slots_;
    std::vector<Slot*> free_slots_;
    std::vector<Slot*> unposted_;  // receives
    std::size_t receives_ = 0;
    std::deque<Group> groups_;
    std::vector<Group*> free_groups_;
    std::vector<Group*> to_read_back_;
    Buffer read_back_sink_;
    Queue home_;
    std::list<Queue> outlets_;  // only the last may be in service
    std::size_t max_message_ = 0;
    std::size_t sends_ = 0;
    unsigned polls_due_ = 0;  // until what was injected has surely left
    unsigned empty_polls_ = 0;
    unsigned ticks_ = 0;
};

// It stays free until an operation is accepted.
[[gnu::always_inline]] inline FabricEndpoint::Slot& FabricEndpoint::next_slot(
    Destination destination, Slot::Use use, void* context) {
    if (free_slots_.empty()) free_slots_.push_back(&slots_.emplace_back());
    Slot& slot = *free_slots_.back();
    slot.destination = destination;
    slot.use = use;
    slot.context = context;
    return slot;
}

[[gnu::always_inline]] inline bool FabricEndpoint::accepted(Slot& slot, Queue& queue,
                                                            ssize_t result, const char* attempt) {
    queue.polls_due = polls_after_a_post;
    if (result != 0 && retry_after(result, attempt) == Post::retry) {
        note_refusal(queue, slot.destination);
        return false;
    }
    if (queue.refusals && queue.refusals->destination == slot.destination) queue.refusals.reset();
    free_slots_.pop_back();
    slot.queue = &queue;
    slot.unwanted = false;
    slot.posted_at = ticks_;
    ++queue.posted;
    addresses_.on_posted(slot.destination);
    return true;
}

}  // namespace farside::ofi
