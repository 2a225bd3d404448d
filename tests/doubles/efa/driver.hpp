// A process's way to the device, and the verbs objects that stand for what it has made there.
#pragma once

#include <infiniband/verbs.h>

#include <mutex>
#include <span>
#include <vector>

#include "commands.hpp"
#include "os/fd.hpp"
#include "os/memory/mapping.hpp"
#include "rings.hpp"

namespace efa {

// Returns the reply's result. If that is negative, errno is set too.
int ask(const Command& command, std::span<const int> files = {});

// Zeroed memory for rings, and the file by which the device maps it.
struct SharedMemory {
    explicit SharedMemory(std::size_t bytes);

    farside::os::Fd file;
    farside::os::Mapping view;
};

// The ids of a queue's requests, of which the device takes only 16 bits.
class Requests {
  public:
    explicit Requests(std::uint32_t size) : ids_(size), free_(size) {
        std::iota(free_.begin(), free_.end(), std::uint16_t{0});
    }
    std::size_t room() const { return free_.size(); }
    std::uint16_t add(std::uint64_t id) {
        const std::uint16_t request = free_.back();
        free_.pop_back();
        ids_[request] = id;
        return request;
    }
    std::uint64_t take(std::uint16_t request) {
        free_.push_back(request);
        return ids_[request];
    }

  private:
    std::vector<std::uint64_t> ids_;
    std::vector<std::uint16_t> free_;
};

struct QueuePair;

struct Context : ibv_context {
    std::uint32_t nic = 0;
    std::array<std::atomic<QueuePair*>, most_queue_pairs> queue_pairs{};
};

struct CompletionQueue : ibv_cq_ex {
    // libefa's `efadv_cq`.
    struct Extension {
        std::uint64_t unused;
        int (*read_source)(Extension* self, ibv_gid* gid);
        bool (*is_unsolicited)(Extension* self);
        CompletionQueue* queue;
    };

    Extension extension{};
    farside::os::Mapping memory;
    Ring<CompletionEntry> ring;
    std::uint32_t taken = 0;
    CompletionEntry current{};
};

struct QueuePair : ibv_qp_ex {
    QueuePair(std::uint32_t send_size, std::uint32_t receive_size)
        // NOLINTNEXTLINE(*-enum-default-initialization): nobody reads its type
        : ibv_qp_ex{}, send_requests(send_size), receive_requests(receive_size) {}

    farside::os::Mapping memory;
    Ring<SendEntry> sends;
    Ring<ReceiveEntry> receives;
    ModifyQueuePair settings{0, 0, 0, endless_retries};

    // The rest is only for posts through verbs.
    std::mutex mutex;
    Requests send_requests;
    Requests receive_requests;
    std::uint32_t sends_posted = 0;
    std::uint32_t receives_posted = 0;
    std::vector<std::pair<std::uint64_t, SendEntry>> batch;  // with each one's id
};

// These fill in the functions by which verbs post and poll.
void add_data_path(Context& context);
void add_data_path(CompletionQueue& queue);
void add_data_path(QueuePair& pair);

template <typename Object, typename Base>
Object& as(Base* base) {
    return *reinterpret_cast<Object*>(base);
}

}  // namespace efa
