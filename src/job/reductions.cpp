#include "job/reductions.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "base/bytes.hpp"
#include "transport/shm/access.hpp"

namespace farside::job {
namespace {

// The pieces in which a member works through its slice, with room for some of them.
class Tiles {
  public:
    explicit Tiles(Team& team)  // NOLINT(*-member-init): they are written before they are read
        : team_(team), far_(team.is_mapped() ? 0 : count * far_bytes / sizeof(Line)) {}

    static constexpr std::size_t alignment = 64;
    std::size_t bytes() const { return far_.empty() ? near_bytes : far_bytes; }

    // There are two.
    std::byte* scratch(std::size_t index) {
        return reinterpret_cast<std::byte*>(far_.empty() ? near_.data() : far_.data()) +
               (index * bytes());
    }
    // Stays valid while the next member's is read.
    const std::byte* read(int rank, SymmetricAddress address, std::size_t length) {
        const Place place = team_.on(rank, address);
        if (place.mapped != nullptr) return place.mapped;
        std::byte* const copy = scratch(2 + (static_cast<std::size_t>(rank) % 2));
        team_.channel().get(copy, place, length, Blocking::yes);
        return copy;
    }
    void write(int rank, SymmetricAddress address, const std::byte* from, std::size_t length) {
        team_.channel().put(team_.on(rank, address), from, length, Blocking::yes);
    }

  private:
    // Small enough to stay in the first-level cache while every member's part passes through it,
    // or else large enough to be worth a round trip.
    static constexpr std::size_t near_bytes = 4 * KiB;
    static constexpr std::size_t far_bytes = 256 * KiB;
    static constexpr std::size_t count = 4;
    struct alignas(alignment) Line : std::array<std::byte, alignment> {};

    std::array<Line, 2 * near_bytes / alignment> near_;
    Team& team_;
    std::vector<Line> far_;
};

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
void for_each_tile_of_my_slice(Team& team, std::size_t bytes, std::size_t tile_bytes, Work work) {
    const auto members = static_cast<std::size_t>(team.size());
    const std::size_t slice = align_up((bytes + members - 1) / members, Tiles::alignment);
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

    Tiles tiles(team);
    std::byte* const result = tiles.scratch(0);
    for_each_tile_of_my_slice(
        team, operands.bytes, tiles.bytes(), [&](std::size_t at, std::size_t bytes) {
            const auto input = [&](int rank) {
                return tiles.read(rank, operands.source + at, bytes);
            };
            fold(result, team.size(), input, bytes / kernel.element_size, kernel);
            for (int rank = 0; rank < team.size(); ++rank) {
                tiles.write(rank, operands.dest + at, result, bytes);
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

    Tiles tiles(team);
    for_each_tile_of_my_slice(
        team, operands.bytes, tiles.bytes(), [&](std::size_t at, std::size_t bytes) {
            std::byte* before = tiles.scratch(0);
            std::byte* after = tiles.scratch(1);
            std::memset(before, 0, bytes);
            for (int rank = 0; rank < team.size(); ++rank, std::swap(before, after)) {
                const std::byte* input = tiles.read(rank, operands.source + at, bytes);
                if (rank == 0) {
                    shm::copy(after, input, bytes);
                } else {
                    kernel.combine(after, before, input, bytes / kernel.element_size);
                }
                tiles.write(rank, operands.dest + at, inclusive ? after : before, bytes);
            }
        });
}

}  // namespace farside::job
