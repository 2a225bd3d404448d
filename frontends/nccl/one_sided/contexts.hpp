#pragma once

#include <deque>
#include <unordered_map>

#include "nccl/one_sided/group.hpp"

namespace farside::nccl {

// Some of a group's contexts, each of which orders its operations apart from the others'. Any
// thread may use it.
//
// A weak signal follows its own put, so the engine sends the two as one operation. A strong one
// follows all that its context has sent to that rank before. Rails keep no order, so it is held
// back until that has arrived, while later puts go ahead.
class Contexts {
  public:
    struct Spot {
        const Window* window;
        std::uint64_t offset;
    };
    struct Signal {
        Spot word;
        std::uint64_t addend;
        bool is_strong;
    };
    struct Address {
        int context;
        std::uint32_t rank;
    };
    class Flow;
    // What NCCL holds for an operation.
    struct Request {
        Contexts* owner = nullptr;  // null while it is free
        Flow* flow = nullptr;
        rma::Ticket ticket;
        bool is_held = false;  // it has a strong signal that has not left, and so no ticket yet
    };

    Contexts(Group& group, int count);
    Contexts(const Contexts&) = delete;
    Contexts& operator=(const Contexts&) = delete;
    ~Contexts();

    Group& group() const { return group_; }

    // With no bytes, they need no windows.
    Request& put(Address address, Spot from, Spot to, std::size_t bytes,
                 const std::optional<Signal>& signal);
    Request& get(Address address, Spot from, Spot to, std::size_t bytes);
    // If it is done, frees it. Throws if its context has failed to reach that rank.
    bool test(Request& request);
    bool has_failed();
    // Waits for all that has been started, which ends within the timeout.
    void finish();

  private:
    Flow& flow_to(Address address);
    Request& new_request(Flow& flow, rma::Ticket ticket);

    Group& group_;
    const int count_;
    os::Mutex mutex_;
    std::unordered_map<std::uint64_t, std::unique_ptr<Flow>> flows_;  // made at first use
    std::deque<Request> requests_;
    std::vector<Request*> free_;
};

}  // namespace farside::nccl
