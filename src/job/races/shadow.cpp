#include "job/races/shadow.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <unordered_set>

#include "base/bytes.hpp"

namespace farside::job::races {
namespace {

constexpr std::size_t allocation_overhead = 32;

// A block is all of one value if it equals itself shifted by one, which memcmp finds fastest.
const std::uint32_t* end_of_run(const std::uint32_t* first, const std::uint32_t* end) {
    const std::uint32_t* last = first;
    if (end - first > 1 && first[1] == *first) {
        for (const std::ptrdiff_t block : {end - first - 1, 64L, 8L}) {
            const std::size_t bytes = static_cast<std::size_t>(block) * sizeof *last;
            while (end - last > block && std::memcmp(last, last + 1, bytes) == 0) last += block;
        }
    }
    while (last != end && *last == *first) ++last;
    return last;
}

}  // namespace

Shadow::Page* Shadow::find_page(std::uintptr_t number, bool add) {
    if (const auto found = pages_.find(number); found != pages_.end()) return &found->second;
    if (!add) return nullptr;
    page_bytes_ += sizeof(Page) + allocation_overhead;
    return &pages_[number];
}

// `first` and `end` count words.
template <typename Change>
void Shadow::update_words(std::uintptr_t first, std::uintptr_t end, Mask mask, bool add_pages,
                          Change& change) {
    for (std::uintptr_t next = first; first < end; first = next) {
        next = std::min(end, align_down(first, page_words) + page_words);
        Page* const page = find_page(first / page_words, add_pages);
        if (page == nullptr) continue;
        if (!page->words) {
            const HistoryId changed = change(page->all, mask, first * word_bytes);
            if (next - first == page_words) page->all = changed;
            if (changed == page->all) continue;
            page->words = std::make_unique<std::array<HistoryId, page_words>>();
            page->words->fill(page->all);
            page_bytes_ += sizeof *page->words;
            std::fill_n(&(*page->words)[first % page_words], next - first, changed);
            continue;
        }
        HistoryId* const words = &(*page->words)[first % page_words];
        for (std::size_t at = 0, count = 0; at < next - first; at += count) {
            count = static_cast<std::size_t>(end_of_run(words + at, words + (next - first)) -
                                             (words + at));
            const HistoryId changed = change(words[at], mask, (first + at) * word_bytes);
            if (changed != words[at]) std::fill_n(words + at, count, changed);
        }
    }
}

template <typename Change>
void Shadow::update(Range range, bool add_pages, Change change) {
    const auto part_of_word = [&](std::uintptr_t start, std::uintptr_t end) {
        if (start == end) return;
        const auto mask = static_cast<Mask>(((1U << (end - start)) - 1) << start % word_bytes);
        update_words(start / word_bytes, (start / word_bytes) + 1, mask, add_pages, change);
    };
    const std::uintptr_t whole_from = std::min(align_up(range.start, word_bytes), range.end);
    const std::uintptr_t whole_to = std::max(align_down(range.end, word_bytes), whole_from);
    part_of_word(range.start, whole_from);
    update_words(whole_from / word_bytes, whole_to / word_bytes, 0xff, add_pages, change);
    part_of_word(whole_to, range.end);
}

std::uint32_t Shadow::add(const Access& access) {
    table_bytes_ += 2 * sizeof access;  // with the vector's spare room
    if (std::exchange(last_clock_, access.clock.get()) != access.clock.get())
        table_bytes_ += access.clock->bytes().size() + (3 * allocation_overhead);
    accesses_.push_back(access);
    return static_cast<std::uint32_t>(accesses_.size() - 1);
}

Shadow::HistoryId Shadow::add(History history) {
    if (history.empty()) return 0;
    table_bytes_ += (2 * sizeof(History)) + allocation_overhead + (history.size() * sizeof(Entry));
    histories_.push_back(std::move(history));
    return static_cast<HistoryId>(histories_.size() - 1);
}

void Shadow::check(HistoryId id, const Access& access, Mask mask, std::uintptr_t address) const {
    for (const Entry& entry : histories_[id]) {
        const Access& earlier = accesses_[entry.access];
        const auto both = static_cast<Mask>(entry.mask & mask);
        if (both != 0 && earlier.conflicts_with(access) && !earlier.precedes(access))
            on_race_(earlier, access, address + static_cast<unsigned>(std::countr_zero(both)));
    }
}

Shadow::HistoryId Shadow::extend(HistoryId id, std::uint32_t access, Mask mask) {
    const Access& later = accesses_[access];
    History history;
    history.reserve(histories_[id].size() + 1);
    for (Entry entry : histories_[id]) {
        const Access& earlier = accesses_[entry.access];
        if ((entry.mask & mask) == 0) {
            history.push_back(entry);
            continue;
        }
        // A stencil loads each word from several lines. One of those is enough to name.
        if (later.kind == Kind::program && (mask & ~entry.mask) == 0 &&
            earlier.kind == later.kind && earlier.effect == later.effect &&
            earlier.thread == later.thread && earlier.time == later.time)
            return id;
        if (later.effect == Effect::write && (entry.mask & ~mask) == 0) entry.overwritten = true;
        if (earlier.is_superseded_by(later)) entry.mask &= static_cast<Mask>(~mask);
        if (entry.mask != 0) history.push_back(entry);
    }
    history.push_back({access, mask, false});
    return add(std::move(history));
}

void Shadow::record(const Access& access, std::span<const Range> ranges, bool stay) {
    const std::uint32_t index = stay ? add(access) : 0;
    struct Step {
        HistoryId from;
        Mask mask;
        HistoryId to;
    };
    std::array<Step, 32> known{};
    const auto change = [&](HistoryId id, Mask mask, std::uintptr_t address) {
        Step& step = known[(id + mask) % known.size()];
        if (step.from != id || step.mask != mask) {
            check(id, access, mask, address);
            step = {id, mask, stay ? extend(id, index, mask) : id};
        }
        return step.to;
    };
    for (const Range& range : ranges) update(range, stay, change);
    stay_within_limit();
}

void Shadow::clear(Range range) {
    // A mapping may be vast and sparse.
    constexpr std::size_t page_bytes = page_words * word_bytes;
    if ((range.end - range.start) / page_bytes > pages_.size() + 2) {
        const Range whole{align_up(range.start, page_bytes), align_down(range.end, page_bytes)};
        std::erase_if(pages_, [&](const auto& page) {
            return (page.first * page_bytes) - whole.start < whole.end - whole.start;
        });
        clear_words({range.start, whole.start});
        range.start = whole.end;
    }
    clear_words(range);
}

void Shadow::clear_words(Range range) {
    update(range, false, [&](HistoryId id, Mask mask, std::uintptr_t /*address*/) {
        if (mask == 0xff) return HistoryId{0};
        History history = histories_[id];
        for (Entry& entry : history) entry.mask &= static_cast<Mask>(~mask);
        std::erase_if(history, [](const Entry& entry) { return entry.mask == 0; });
        return add(std::move(history));
    });
}

void Shadow::observe(Range word, VectorClock& known,
                     const std::function<bool(std::uint64_t)>& awaited) {
    known.join(forgotten_);
    update(word, false, [&](HistoryId id, Mask mask, std::uintptr_t /*address*/) {
        History history = histories_[id];
        History unseen;
        for (Entry& entry : history) {
            Access write = accesses_[entry.access];
            if ((entry.mask & mask) == 0 || !write.releases()) continue;
            if (entry.overwritten &&
                !(awaited && write.kind == Kind::atomic && signal_slots.has(write.slot) &&
                  write.thread == accesses_[history.back().access].thread && awaited(write.value)))
                continue;
            // Only these bytes of the put are known to have arrived.
            if (write.kind == Kind::transfer && write.slot == no_slot) {
                write.slot = flag_slots.at(flags_seen_++);
                unseen.push_back({entry.access, static_cast<Mask>(entry.mask & ~mask), false});
                entry = {add(write), static_cast<Mask>(entry.mask & mask), false};
            }
            known.join(*write.clock);
            write.announce_to(known);
        }
        if (unseen.empty()) return id;
        std::erase_if(unseen, [](const Entry& entry) { return entry.mask == 0; });
        history.insert(history.begin(), unseen.begin(), unseen.end());
        return add(std::move(history));
    });
}

void Shadow::stay_within_limit() {
    const std::size_t garbage_to_bear = std::max(live_table_bytes_ + (page_bytes_ / 2), 4 * MiB);
    if (table_bytes_ < live_table_bytes_ + garbage_to_bear && bytes() < most_bytes_) return;
    collect_garbage([](const Access& /*access*/) { return false; });
    if (bytes() < most_bytes_ / 2) return;
    // A PE's other threads need not know what its barrier's thread does.
    has_forgotten_ = has_forgotten_ || common_.has_threads();
    collect_garbage([&](const Access& access) { return access.has_ended_by(common_); });
    if (bytes() < most_bytes_ / 2) return;
    has_forgotten_ = true;
    collect_garbage([](const Access& /*access*/) { return true; });
}

// Copies what the pages still refer to into new tables.
void Shadow::collect_garbage(const std::function<bool(const Access&)>& drop) {
    constexpr std::uint32_t unknown = UINT32_MAX;
    constexpr std::uint32_t dropped = unknown - 1;
    const std::vector<Access> accesses = std::exchange(accesses_, {});
    std::vector<History> histories = std::exchange(histories_, std::vector<History>(1));
    std::vector<std::uint32_t> new_access(accesses.size(), unknown);
    std::vector<HistoryId> new_history(histories.size(), unknown);
    std::unordered_set<const VectorClock*> forgotten_clocks;
    table_bytes_ = 0;

    const auto move_access = [&](const Access& access) {
        if (!drop(access)) return add(access);
        if (!access.releases()) return dropped;
        if (forgotten_clocks.insert(access.clock.get()).second) forgotten_.join(*access.clock);
        access.announce_to(forgotten_);
        return dropped;
    };
    renumber_pages([&](HistoryId& id) {
        if (new_history[id] == unknown) {
            for (Entry& entry : histories[id]) {
                std::uint32_t& moved = new_access[entry.access];
                if (moved == unknown) moved = move_access(accesses[entry.access]);
                entry.access = moved;
            }
            std::erase_if(histories[id], [](const Entry& each) { return each.access == dropped; });
            new_history[id] = add(std::move(histories[id]));
        }
        id = new_history[id];
    });
    live_table_bytes_ = table_bytes_;
}

// Also shrinks the pages whose words have come to agree, and drops the empty ones.
void Shadow::renumber_pages(const std::function<void(HistoryId&)>& renumber) {
    page_bytes_ = 0;
    for (auto next = pages_.begin(); next != pages_.end();) {
        Page& page = next->second;
        if (page.words) {
            std::ranges::for_each(*page.words, std::cref(renumber));
            page.all = page.words->front();
            if (end_of_run(page.words->begin(), page.words->end()) == page.words->end())
                page.words.reset();
        } else {
            renumber(page.all);
        }
        if (!page.words && page.all == 0) {
            next = pages_.erase(next);
            continue;
        }
        page_bytes_ += sizeof page + allocation_overhead + (page.words ? sizeof *page.words : 0);
        ++next;
    }
}

}  // namespace farside::job::races
