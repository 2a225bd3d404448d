#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <optional>

#include "job/races/messenger.hpp"
#include "job/races/reporter.hpp"
#include "job/races/shadow.hpp"

namespace farside::job::races {

// Evenly spaced blocks of memory.
struct Blocks {
    std::size_t count = 1;
    std::size_t bytes = 0;
    std::ptrdiff_t stride = 0;

    static Blocks of(std::size_t bytes) { return {1, bytes, 0}; }
    bool empty() const { return count == 0 || bytes == 0; }
};

// An access to one PE's symmetric memory.
//
// A thread that sees a value learns what the writer knew, so the value and its record must appear
// together. That is why the memory's owner also carries out atomics and short puts.
struct Request {
    Access access;
    SymmetricAddress address;
    Blocks blocks;
    ByteView data{};  // to be copied there
    Atomic atomic{};  // to be applied there, unless its width is 0
    bool observes = false;
};

// For a request that observes.
struct Observation {
    std::uint64_t old_value = 0;
    VectorClock known;
};

// Brings each access to the Shadow of the PE that owns the memory. Any thread may use it.
class Inspector {
  public:
    // Collective.
    Inspector(Job& job, std::size_t most_bytes, Reporter::LineOf line_of);

    Observation submit(int pe, const Request& request, bool urgent = false);
    // Returns once all requests have been carried out.
    void flush();
    // The same, but only if some were to change memory.
    void flush_writes();

    // For this PE's own memory, symmetric or not. See Shadow.
    //
    // A load that races with a write of one word is likely to be polling a flag. That is a race,
    // but it is the only one to report: the result is what a wait for the flag would have learnt.
    std::optional<VectorClock> record(const Access& access, std::span<const Range> ranges,
                                      bool stay);
    void record(const Access& access, const void* first, const Blocks& blocks, bool stay);
    template <typename Use>
    auto with_shadow(Use use) {
        const std::scoped_lock lock(mutex_);
        return use(shadow_);
    }

    Reporter& reporter() { return reporter_; }

  private:
    void handle(const Messenger::Message& message);
    Observation carry_out(const Request& request);
    void record_blocks(const Access& access, const void* first, const Blocks& blocks, bool stay);
    void on_race(const Access& earlier, const Access& later, std::uintptr_t address);
    void warn_of_forgetting();

    Job& job_;
    std::size_t most_bytes_;

    std::mutex mutex_;  // never held while sending
    Shadow shadow_;
    std::vector<std::uintptr_t> polled_;
    bool has_warned_ = false;
    // A clock travels only when it has changed. Both maps are by PE and thread number.
    using Clocks = std::map<std::pair<int, std::uint16_t>, std::shared_ptr<const VectorClock>>;
    Clocks clocks_received_;

    std::mutex send_mutex_;
    Clocks clocks_sent_;
    // These count requests.
    std::atomic<std::uint64_t> sent_ = 0;
    std::atomic<std::uint64_t> flushed_ = 0;
    std::atomic<std::uint64_t> last_write_ = 0;
    std::atomic<std::uint64_t> last_ended_ = 0;  // of an access that ended when its call returned

    Messenger messenger_;
    Reporter reporter_;
};

}  // namespace farside::job::races
