// The reduce-scatter and the all-gather are those of J. L. Träff, "Optimal, Non-pipelined
// Reduce-scatter and Allreduce Algorithms" (2024): distances halve, rounded up.

#include "job/collectives/delegates.hpp"

#include <algorithm>
#include <vector>

#include "base/bytes.hpp"
#include "base/poison.hpp"

namespace farside::job {
namespace {

// In the reduce-scatter's order. A delegate passes `blocks` to the one that is `distance` ahead.
struct Step {
    int distance;
    int blocks;
};

std::vector<Step> steps_among(int delegates) {
    std::vector<Step> steps;
    for (int held = delegates; held > 1; held -= held / 2)
        steps.push_back({held - (held / 2), held / 2});
    return steps;
}

}  // namespace

Delegates::Delegates(Team& team, SymmetricAddress buffer, Blocks blocks, std::optional<int> root_pe)
    : team_(team),
      buffer_(buffer),
      blocks_(std::move(blocks)),
      root_pe_(root_pe),
      count_(team.hosts().count()),
      first_host_(root_pe ? team.hosts().host_of_pe(*root_pe) : 0),
      position_((team.hosts().mine() - first_host_ + count_) % count_) {}

Delegates::Blocks Delegates::even_blocks(std::size_t bytes, int count) {
    const std::size_t each = align_up((bytes / static_cast<std::size_t>(count)) + 1, 64);
    return [=](int block, const VisitRange& visit) {
        const std::size_t start = std::min(bytes, each * static_cast<std::size_t>(block));
        visit(start, std::min(each, bytes - start));
    };
}

// Each holder serves one half of its range at a time, so that the larger goes on sooner.
void Delegates::scatter() {
    for (int holder = 0, end = count_; end - holder > 1;) {
        const int middle = end - ((end - holder) / 2);
        if (position_ == holder) {
            offer(middle, buffer_);
            take_offer(middle);
        } else if (position_ == middle) {
            fetch(holder, middle, end - middle);
            offer(holder, buffer_);
        }
        (position_ < middle ? end : holder) = middle;
    }
}

void Delegates::reduce_scatter(SymmetricAddress input, cpu::ReduceKernel kernel) {
    for (const Step step : steps_among(count_)) {
        offer(position_ + step.distance, input);
        fold_in(position_ - step.distance, step.blocks, input, kernel);
        if (input == buffer_) continue;
        // Among an odd number, one block that we keep has had nothing folded in.
        for_each_range(position_ + step.blocks, step.distance - step.blocks,
                       [&](std::size_t offset, std::size_t bytes) {
                           cpu::copy(mine(buffer_ + offset), mine(input + offset), bytes);
                       });
        input = buffer_;
    }
}

void Delegates::all_gather() {
    std::vector<Step> steps = steps_among(count_);
    std::ranges::reverse(steps);
    for (const Step step : steps) {
        offer(position_ - step.distance, buffer_);
        const int ahead = position_ + step.distance;
        fetch(ahead, ahead, root_pe_ && position_ == 0 ? 0 : step.blocks);
    }
}

int Delegates::pe_at(int position) const {
    position = (position + count_) % count_;
    return root_pe_ && position == 0 ? *root_pe_
                                     : team_.hosts().leader_pe((first_host_ + position) % count_);
}

void Delegates::for_each_range(int first_block, int count, const VisitRange& visit) const {
    std::size_t start = 0;
    std::size_t end = 0;
    for (int block = first_block; block < first_block + count; ++block) {
        blocks_(block % count_, [&](std::size_t offset, std::size_t bytes) {
            if (offset != end) {
                if (end != start) visit(start, end - start);
                start = offset;
            }
            end = offset + bytes;
        });
    }
    if (end != start) visit(start, end - start);
}

void Delegates::offer(int position, SymmetricAddress address) {
    team_.hosts().send(pe_at(position), std::as_bytes(std::span(&address, 1)));
}

SymmetricAddress Delegates::take_offer(int position) {
    const Blob message = team_.hosts().receive(pe_at(position));
    SymmetricAddress address;
    Team::expect_size(message, sizeof address);
    std::memcpy(&address, message.data(), sizeof address);
    return address;
}

void Delegates::fetch(int position, int first_block, int count) {
    const SymmetricAddress theirs = take_offer(position);
    for_each_range(first_block, count, [&](std::size_t offset, std::size_t bytes) {
        team_.channel().get(mine(buffer_ + offset),
                            team_.memory().on(pe_at(position), theirs + offset), bytes,
                            Blocking::no);
    });
    team_.channel().flush();
}

// Our first blocks become their input combined with that delegate's. One tile is on its way while
// another is combined.
void Delegates::fold_in(int position, int count, SymmetricAddress input, cpu::ReduceKernel kernel) {
    constexpr std::size_t tile_bytes = 512 * KiB;
    struct Tile {
        Channel channel;
        std::byte* copy;
        std::size_t offset = 0;
        std::size_t bytes = 0;
    };
    Blob& scratch = team_.hosts().scratch;
    scratch.resize(2 * tile_bytes);
    Tile older{team_.new_channel(), scratch.data()};
    Tile newer{team_.new_channel(), scratch.data() + tile_bytes};
    const auto finish_older = [&] {
        older.channel.flush();
        kernel.combine(mine(buffer_ + older.offset), mine(input + older.offset), older.copy,
                       older.bytes / kernel.element_size);
        std::swap(older, newer);
    };

    const SymmetricAddress theirs = take_offer(position);
    for_each_range(position_, count, [&](std::size_t start, std::size_t bytes) {
        for (std::size_t at = start; at < start + bytes; at += tile_bytes) {
            newer.offset = at;
            // Unless ours is there, the result's own place saves a pass through the cache.
            if (input != buffer_) newer.copy = mine(buffer_ + at);
            newer.bytes = std::min(tile_bytes, start + bytes - at);
            newer.channel.get(newer.copy, team_.memory().on(pe_at(position), theirs + at),
                              newer.bytes, Blocking::no);
            finish_older();
        }
    });
    finish_older();
    poison(scratch);
}

}  // namespace farside::job
