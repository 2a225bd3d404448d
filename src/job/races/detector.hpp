#pragma once

#include <array>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "job/races/inspector.hpp"

namespace farside::job::races {

// How a one-sided operation is issued.
struct Operation {
    Site site;
    Channel& channel;
    std::uint16_t context = 0;  // see Detector::add_context
    bool in_shared_domain = false;
    Blocking blocking = Blocking::no;
};

// A collective, as one member calls it.
struct Collective {
    Site site;
    // Whether the other members' results depend on this one's call.
    bool contributes = true;
    const void* source = nullptr;
    Blocks source_blocks{};
    const void* dest = nullptr;
    Blocks dest_blocks{};
    // If so, the destination holds all members' sources instead.
    bool concatenates = false;
};

// Finds data races by the specification's order. It keeps a vector clock for each of this PE's
// threads, and takes the place of a Channel for one-sided operations. Any thread may use it.
//
// Without instrumentation nothing shows how threads synchronise, so they all count as one.
class Detector final : public ProgramObserver {
  public:
    // Collective. `instrumentation` may be null.
    Detector(Job& job, std::size_t most_bytes, const Instrumentation* instrumentation,
             Reporter::LineOf line_of);

    // The default context is 0.
    std::uint16_t add_context();
    void remove_context(std::uint16_t context);

    void put(const Operation& operation, const Place& to, const void* from, const Strides& strides,
             const Channel::Signal* signal = nullptr);
    void get(const Operation& operation, void* to, const Place& from, const Strides& strides);
    void atomic(const Operation& operation, const Place& word, const Atomic& atomic, bool floating,
                void* old);

    // Each follows a flush of the context's channel.
    void on_fence(std::uint16_t context);
    void on_quiet(std::uint16_t context);
    void on_quiet(std::uint16_t context, std::span<const int> pes);
    void on_barrier();

    // For a wait or test that is about to succeed. Returns the word's value. See Shadow::observe.
    std::uint64_t observe(const void* word, std::size_t bytes,
                          const std::function<bool(std::uint64_t)>& awaited);
    void after_locking(Site site, SymmetricAddress lock);
    void before_unlocking(Site site, SymmetricAddress lock);
    // Collective, just before the call itself.
    void before_collective(Team& team, const Collective& call);

    void on_allocated(Site site, os::Bytes block) {
        inspector_.reporter().on_allocated(block, site);
    }
    void on_freed(Site site, os::Bytes block);
    // The program can now load and store that PE's memory.
    void on_pointer(int pe);

    bool on_accesses(const void* site, bool writes, std::span<const Range> ranges) override;
    void on_atomic(const void* site, bool writes, Range word) override;
    void on_release(const void* object) override;
    void on_acquire(const void* object) override;
    void on_free(const void* site, Range memory) override;
    void on_abort() override {
        flush();
        reporter().drain_all();
    }

    void flush() { inspector_.flush(); }
    Reporter& reporter() { return inspector_.reporter(); }

  private:
    struct Thread {
        Time time = 1;
        std::shared_ptr<const VectorClock> clock = std::make_shared<VectorClock>();
    };
    // A stretch of another PE's memory, as it is mapped here.
    struct View {
        std::uintptr_t end;
        int pe;
        std::size_t segment;
    };

    ThreadId this_thread() const;
    // An access of this thread's, now. If it `ticks`, whatever follows has a later time.
    Access stamp(Site site, Kind kind, Effect effect, bool ticks);
    Access stamp(const Operation& operation, int target, Kind kind, Effect effect);
    std::uint8_t slot_of(SymmetricAddress word);
    // All that this thread knows, with its own time, which then ticks.
    VectorClock release();
    void learn(const VectorClock& known);
    void mark_known_operations(Event event, std::uint16_t context, std::span<const int> targets);

    bool has_threads() const { return instrumentation_ && instrumentation_->has_threads(); }
    bool is_symmetric(std::uintptr_t address) const;
    std::optional<Place> find_in_views(std::uintptr_t address);
    void use_buffer(Access access, Effect effect, const void* first, const Blocks& blocks);
    void use_lock(Site site, SymmetricAddress lock, Effect effect);

    Job& job_;
    const Instrumentation* instrumentation_;
    std::atomic<std::uint64_t> signals_set_ = 0;
    std::atomic<bool> has_views_ = false;

    std::mutex mutex_;
    std::map<std::uint16_t, Thread> threads_;
    std::array<std::optional<SymmetricAddress>, word_slots.count> slotted_words_;
    std::uint64_t words_slotted_ = 0;
    unsigned contexts_ = 0;
    std::vector<std::uint16_t> free_contexts_;
    std::map<std::uintptr_t, View> views_;

    Inspector inspector_;
};

}  // namespace farside::job::races
