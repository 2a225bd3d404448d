#include "job/collectives/reductions.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "base/bytes.hpp"
#include "cpu/access.hpp"
#include "job/collectives/delegates.hpp"

namespace farside::job {
namespace {

constexpr std::size_t tile_alignment = 64;
// Small enough to stay in the first-level cache while every member's part passes through it.
constexpr std::size_t near_tile_bytes = 4 * KiB;

// The pieces in which a member works through its slice of a scan, with room for some of them.
class Tiles {
  public:
    explicit Tiles(Team& team)  // NOLINT(*-member-init): they are written before they are read
        : team_(team), far_(team.is_mapped() ? 0 : count * far_bytes / sizeof(Line)) {}

    std::size_t bytes() const { return far_.empty() ? near_tile_bytes : far_bytes; }

    // The first two are the caller's, and the others hold what is read from afar.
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
    // Large enough to be worth a round trip.
    static constexpr std::size_t far_bytes = 256 * KiB;
    static constexpr std::size_t count = 4;
    struct alignas(tile_alignment) Line : std::array<std::byte, tile_alignment> {};

    std::array<Line, 2 * near_tile_bytes / tile_alignment> near_;
    Team& team_;
    std::vector<Line> far_;
};

struct Operands {
    std::size_t bytes;
    SymmetricAddress dest;
    SymmetricAddress source;

    Operands(const Team& team, void* to, const void* from, std::size_t count,
             cpu::ReduceKernel kernel)
        : bytes(total_bytes(count, kernel.element_size)),
          dest(team.memory().locate(to, bytes, Access::write)),
          source(team.memory().locate(from, bytes, Access::read)) {}
};

// Combines the first `members` inputs into `out`. With none, it gives zeroes.
template <typename Input>
void fold(std::byte* out, int members, Input input, std::size_t count, cpu::ReduceKernel kernel) {
    if (members == 0) {
        std::fill_n(out, count * kernel.element_size, std::byte{0});
    } else if (members == 1) {
        cpu::copy(out, input(0), count * kernel.element_size);
    } else {
        kernel.combine(out, input(0), input(1), count);
        for (int rank = 2; rank < members; ++rank) kernel.combine(out, out, input(rank), count);
    }
}

// Small operands travel with a single sync, and each member works out its own result.
void fold_small(Team& team, void* dest, const void* source, int members, std::size_t count,
                cpu::ReduceKernel kernel) {
    team.exchange(source, count * kernel.element_size);
    fold(
        static_cast<std::byte*>(dest), members, [&](int rank) { return team.payload_of(rank); },
        count, kernel);
}

// Each member takes one slice of the arrays, reads it from everyone and writes it to everyone. No
// other PE touches that slice, which is what makes working in place safe.
template <typename Work>
void for_each_tile_of_slice(int index, int slices, std::size_t bytes, std::size_t tile_bytes,
                            Work work) {
    const auto count = static_cast<std::size_t>(slices);
    const std::size_t slice = align_up((bytes + count - 1) / count, tile_alignment);
    const std::size_t start = slice * static_cast<std::size_t>(index);
    const std::size_t end = std::min(bytes, start + slice);
    for (std::size_t at = start; at < end; at += tile_bytes)
        work(at, std::min(tile_bytes, end - at));
}

// Reduces the sources of this host's members into the destinations of its first `seats`.
void reduce_on_host(Team& team, const Operands& operands, cpu::ReduceKernel kernel, int seats) {
    HostSync& host = team.host();
    // NOLINTNEXTLINE(*-member-init): it is written before it is read
    alignas(tile_alignment) std::array<std::byte, near_tile_bytes> result;
    host.sync();
    for_each_tile_of_slice(
        host.seat(), host.size(), operands.bytes, result.size(),
        [&](std::size_t at, std::size_t bytes) {
            const auto input = [&](int seat) { return team.at_seat(seat, operands.source + at); };
            fold(result.data(), host.size(), input, bytes / kernel.element_size, kernel);
            for (int seat = 0; seat < seats; ++seat)
                cpu::copy(team.at_seat(seat, operands.dest + at), result.data(), bytes);
        });
    host.sync();
}

void reduce_small_across(Team& team, void* dest, const void* source, std::size_t count,
                         cpu::ReduceKernel kernel) {
    const std::size_t bytes = count * kernel.element_size;
    const Blob result = team.combine({static_cast<const std::byte*>(source), bytes}, bytes,
                                     [&](Blob& lower, ByteView higher) {
                                         Team::expect_size(lower, higher.size());
                                         kernel.combine(lower.data(), lower.data(), higher.data(),
                                                        lower.size() / kernel.element_size);
                                     });
    Team::expect_size(result, bytes);
    cpu::copy(static_cast<std::byte*>(dest), result.data(), bytes);
}

void reduce_large_across(Team& team, const Operands& operands, cpu::ReduceKernel kernel) {
    HostSync& host = team.host();
    if (host.size() > 1) reduce_on_host(team, operands, kernel, 1);
    if (team.leads_host()) {
        Delegates leaders(team, operands.dest,
                          Delegates::even_blocks(operands.bytes, team.hosts().count()),
                          std::nullopt);
        leaders.reduce_scatter(host.size() > 1 ? operands.dest : operands.source, kernel);
        leaders.all_gather();
    }
    host.sync();
    if (!team.leads_host()) {
        cpu::copy(team.at_seat(host.seat(), operands.dest), team.at_seat(0, operands.dest),
                  operands.bytes);
    }
    team.sync();
}

}  // namespace

void reduce(Team& team, void* dest, const void* source, std::size_t count,
            cpu::ReduceKernel kernel) {
    const Operands operands(team, dest, source, count, kernel);
    if (team.is_mapped()) {
        if (operands.bytes <= Team::max_payload) {
            fold_small(team, dest, source, team.size(), count, kernel);
        } else {
            reduce_on_host(team, operands, kernel, team.size());
        }
    } else if (operands.bytes <= Team::longest_to_combine) {
        reduce_small_across(team, dest, source, count, kernel);
    } else {
        reduce_large_across(team, operands, kernel);
    }
}

void scan(Team& team, void* dest, const void* source, std::size_t count, cpu::ReduceKernel kernel,
          Scan kind) {
    const Operands operands(team, dest, source, count, kernel);
    const bool inclusive = kind == Scan::inclusive;
    if (operands.bytes <= Team::max_payload) {
        fold_small(team, dest, source, team.rank() + (inclusive ? 1 : 0), count, kernel);
        return;
    }

    Tiles tiles(team);
    team.sync();
    for_each_tile_of_slice(
        team.rank(), team.size(), operands.bytes, tiles.bytes(),
        [&](std::size_t at, std::size_t bytes) {
            std::byte* before = tiles.scratch(0);
            std::byte* after = tiles.scratch(1);
            std::memset(before, 0, bytes);
            for (int rank = 0; rank < team.size(); ++rank, std::swap(before, after)) {
                const std::byte* input = tiles.read(rank, operands.source + at, bytes);
                if (rank == 0) {
                    cpu::copy(after, input, bytes);
                } else {
                    kernel.combine(after, before, input, bytes / kernel.element_size);
                }
                tiles.write(rank, operands.dest + at, inclusive ? after : before, bytes);
            }
        });
    team.sync();
}

}  // namespace farside::job
