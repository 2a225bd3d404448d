#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "job/races/access.hpp"
#include "job/races/instrumentation.hpp"

namespace farside::job::races {

// The accesses to one PE's memory that a later one could race with. It must hear of them in an
// order that agrees with "happens before". One thread at a time may use it.
//
// Each 8-byte word has the number of a history, which is an immutable list of accesses. Words that
// were treated alike share one, and a page whose words all do needs no array.
class Shadow {
  public:
    using OnRace =
        std::function<void(const Access& earlier, const Access& later, std::uintptr_t address)>;
    Shadow(std::size_t most_bytes, OnRace on_race)
        : most_bytes_(most_bytes), on_race_(std::move(on_race)) {}

    // Finds its races with what is recorded. Unless it is to `stay`, nothing is changed.
    void record(const Access& access, std::span<const Range> ranges, bool stay = true);
    void clear(Range range);

    // Adds what a thread learns by reading that word. `awaited` says which values would have ended
    // its wait: a signal counts as seen if it had one, although its sender has since set another.
    void observe(Range word, VectorClock& known,
                 const std::function<bool(std::uint64_t)>& awaited = nullptr);

    // Every PE has a thread that knows this, so what has ended by then is the first to be dropped.
    void set_common_knowledge(VectorClock known) { common_ = std::move(known); }
    // Whether it has dropped an access that could still have raced.
    bool has_forgotten() const { return has_forgotten_; }
    std::size_t bytes() const { return page_bytes_ + table_bytes_; }

  private:
    using HistoryId = std::uint32_t;  // 0 is the empty one
    using Mask = std::uint8_t;        // of a word's bytes
    struct Entry {
        std::uint32_t access;
        Mask mask;
        bool overwritten;
    };
    using History = std::vector<Entry>;

    static constexpr std::size_t word_bytes = 8;
    static constexpr std::size_t page_words = 512;
    struct Page {
        HistoryId all = 0;  // unless it has `words`
        std::unique_ptr<std::array<HistoryId, page_words>> words;
    };

    // Replaces each word's history with change(history, mask, address).
    template <typename Change>
    void update(Range range, bool add_pages, Change change);
    template <typename Change>
    void update_words(std::uintptr_t first, std::uintptr_t end, Mask mask, bool add_pages,
                      Change& change);
    Page* find_page(std::uintptr_t number, bool add);

    void clear_words(Range range);
    std::uint32_t add(const Access& access);
    HistoryId add(History history);
    void check(HistoryId id, const Access& access, Mask mask, std::uintptr_t address) const;
    HistoryId extend(HistoryId id, std::uint32_t access, Mask mask);

    void stay_within_limit();
    void collect_garbage(const std::function<bool(const Access&)>& drop);
    void renumber_pages(const std::function<void(HistoryId&)>& renumber);

    std::size_t most_bytes_;
    OnRace on_race_;
    std::unordered_map<std::uintptr_t, Page> pages_;
    std::vector<Access> accesses_;
    std::vector<History> histories_{1};

    std::size_t page_bytes_ = 0;
    std::size_t table_bytes_ = 0;
    std::size_t live_table_bytes_ = 0;  // at the last collection
    const VectorClock* last_clock_ = nullptr;
    std::uint64_t flags_seen_ = 0;
    VectorClock common_;
    // What the dropped writes released. Every reader learns it, or forgetting could raise an alarm.
    VectorClock forgotten_;
    bool has_forgotten_ = false;
};

}  // namespace farside::job::races
