#include "job/reductions.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/bytes.hpp"
#include "transport/shm/access.hpp"

namespace farside::job {
namespace {

// Small enough to stay in the first-level cache while every member's part passes through it.
constexpr std::size_t tile_bytes = 4 * KiB;
struct alignas(64) Tile : std::array<std::byte, tile_bytes> {};

struct Operands {
    std::size_t bytes;
    SymmetricAddress dest;
    SymmetricAddress source;

    Operands(const Team& team, void* to, const void* from, std::size_t count, ReduceKernel kernel)
        : bytes(total_bytes(count, kernel.element_size)),
          dest(team.memory().locate(to, bytes, Access::write)),
          source(team.memory().locate(from, bytes, Access::read)) {}
};

// Combines the first `members` inputs into `out`. With none, it gives zeroes.
template <typename Input>
void fold(std::byte* out, int members, Input input, std::size_t count, ReduceKernel kernel) {
    if (members == 0) {
        std::fill_n(out, count * kernel.element_size, std::byte{0});
    } else if (members == 1) {
        shm::copy(out, input(0), count * kernel.element_size);
    } else {
        kernel.combine(out, input(0), input(1), count);
        for (int rank = 2; rank < members; ++rank) kernel.combine(out, out, input(rank), count);
    }
}

// Small operands travel with a single sync, and each member works out its own result.
void fold_small(Team& team, void* dest, const void* source, int members, std::size_t count,
                ReduceKernel kernel) {
    team.exchange(source, count * kernel.element_size);
    fold(
        static_cast<std::byte*>(dest), members, [&](int rank) { return team.payload_of(rank); },
        count, kernel);
}

// Each member takes one slice of the arrays, reads it from everyone and writes it to everyone. No
// other PE touches that slice, which is what makes working in place safe.
template <typename Work>
void for_each_tile_of_my_slice(Team& team, std::size_t bytes, Work work) {
    const auto members = static_cast<std::size_t>(team.size());
    const std::size_t slice = align_up((bytes + members - 1) / members, alignof(Tile));
    const std::size_t start = slice * static_cast<std::size_t>(team.rank());
    const std::size_t end = std::min(bytes, start + slice);
    team.sync();
    for (std::size_t at = start; at < end; at += tile_bytes)
        work(at, std::min(tile_bytes, end - at));
    team.sync();
}

}  // namespace

void reduce(Team& team, void* dest, const void* source, std::size_t count, ReduceKernel kernel) {
    const Operands operands(team, dest, source, count, kernel);
    if (operands.bytes <= Team::max_payload) {
        fold_small(team, dest, source, team.size(), count, kernel);
        return;
    }

    Tile tile;
    for_each_tile_of_my_slice(team, operands.bytes, [&](std::size_t at, std::size_t bytes) {
        fold(
            tile.data(), team.size(),
            [&](int rank) { return team.view(rank, operands.source + at); },
            bytes / kernel.element_size, kernel);
        for (int rank = 0; rank < team.size(); ++rank) {
            shm::copy(team.view(rank, operands.dest + at), tile.data(), bytes);
        }
    });
}

void scan(Team& team, void* dest, const void* source, std::size_t count, ReduceKernel kernel,
          Scan kind) {
    const Operands operands(team, dest, source, count, kernel);
    const bool inclusive = kind == Scan::inclusive;
    if (operands.bytes <= Team::max_payload) {
        fold_small(team, dest, source, team.rank() + (inclusive ? 1 : 0), count, kernel);
        return;
    }

    std::array<Tile, 2> tiles;  // NOLINT(*-member-init): written before they are read
    for_each_tile_of_my_slice(team, operands.bytes, [&](std::size_t at, std::size_t bytes) {
        std::byte* before = tiles[0].data();
        std::byte* after = tiles[1].data();
        std::memset(before, 0, bytes);
        for (int rank = 0; rank < team.size(); ++rank, std::swap(before, after)) {
            const std::byte* input = team.view(rank, operands.source + at);
            if (rank == 0) {
                shm::copy(after, input, bytes);
            } else {
                kernel.combine(after, before, input, bytes / kernel.element_size);
            }
            shm::copy(team.view(rank, operands.dest + at), inclusive ? after : before, bytes);
        }
    });
}

}  // namespace farside::job
