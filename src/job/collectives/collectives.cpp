#include "job/collectives/collectives.hpp"

#include <array>
#include <cstring>
#include <vector>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "cpu/access.hpp"
#include "job/collectives/collectives_across.hpp"

namespace farside::job {

void broadcast(Team& team, void* dest, const void* source, std::size_t bytes, int root,
               bool write_root) {
    if (root < 0 || root >= team.size()) {
        throw Error("root PE {} is out of range; use 0 to {}", root, team.size() - 1);
    }
    team.memory().locate(dest, bytes, Access::write);
    auto* const to = static_cast<std::byte*>(dest);
    const SymmetricAddress from = team.memory().locate(source, bytes, Access::read);
    const bool is_root = team.rank() == root;
    const bool receives = !is_root || (write_root && dest != source);
    if (!team.is_mapped()) {
        across::broadcast(team, receives ? to : nullptr, static_cast<const std::byte*>(source),
                          bytes, root);
        return;
    }
    if (bytes <= Team::max_payload) {
        team.exchange(source, is_root ? bytes : 0);
        if (receives) cpu::copy(to, team.payload_of(root), bytes);
        return;
    }
    team.exchange(from);
    const Place theirs = team.on(root, team.value_of<SymmetricAddress>(root));
    if (receives) team.channel().get(to, theirs, bytes, Blocking::no);
    team.sync();
}

void collect(Team& team, void* dest, const void* source, std::size_t bytes) {
    // A small contribution follows its description in the payload, which saves the second sync.
    struct Part {
        SymmetricAddress source;
        std::size_t bytes = 0;
    };
    constexpr std::size_t small = Team::max_payload - sizeof(Part);

    const Part mine{team.memory().locate(source, bytes, Access::read), bytes};
    const std::size_t carried = bytes <= small ? bytes : 0;
    std::array<std::byte, Team::max_payload> payload;  // NOLINT(*-member-init): filled as needed
    std::memcpy(payload.data(), &mine, sizeof mine);
    cpu::copy(&payload[sizeof mine], static_cast<const std::byte*>(source), carried);
    team.exchange(payload.data(), sizeof mine + carried);

    std::size_t total = 0;
    bool all_small = true;
    for (int rank = 0; rank < team.size(); ++rank) {
        total += team.value_of<Part>(rank).bytes;
        all_small = all_small && team.value_of<Part>(rank).bytes <= small;
    }
    const SymmetricAddress whole = team.memory().locate(dest, total, Access::write);
    if (!all_small && !team.is_mapped()) {
        std::vector<std::size_t> offsets{0};
        offsets.reserve(static_cast<std::size_t>(team.size()) + 1);
        for (int rank = 0; rank < team.size(); ++rank)
            offsets.push_back(offsets.back() + team.value_of<Part>(rank).bytes);
        across::collect(team, whole, static_cast<const std::byte*>(source), offsets);
        return;
    }
    auto* to = static_cast<std::byte*>(dest);
    for (int rank = 0; rank < team.size(); ++rank) {
        const auto part = team.value_of<Part>(rank);
        if (part.bytes <= small) {
            cpu::copy(to, team.payload_of(rank) + sizeof part, part.bytes);
        } else if (const Place from = team.on(rank, part.source); from.mapped != to) {
            team.channel().get(to, from, part.bytes, Blocking::no);
        }
        to += part.bytes;
    }
    if (!all_small) team.sync();
}

void alltoall(Team& team, void* dest, const void* source, std::size_t count,
              std::size_t element_size, std::ptrdiff_t dest_stride, std::ptrdiff_t source_stride) {
    if (dest_stride < 1 || source_stride < 1) {
        throw Error("the strides are {} and {}; both must be at least 1", dest_stride,
                    source_stride);
    }
    const std::size_t total = total_bytes(count, static_cast<std::size_t>(team.size()));
    Strides strides = strides_of_elements(total, 1, dest_stride, source_stride, element_size);
    const SymmetricMemory& memory = team.memory();
    const SymmetricAddress to = memory.locate(dest, total, element_size, strides.to, Access::write);
    const SymmetricAddress from =
        memory.locate(source, total, element_size, strides.from, Access::read);
    const auto block = [&](int rank, std::ptrdiff_t stride) {
        return static_cast<std::size_t>(rank) * count * static_cast<std::size_t>(stride);
    };
    strides.blocks = count;
    // Going through the leaders saves messages, but moves each byte several times.
    if (!team.is_mapped() && count != 0 && count * element_size <= 256 &&
        total * element_size <= MiB) {
        across::alltoall(team, to, from, strides);
        return;
    }

    team.exchange(from);
    // Each member starts with itself, so that they do not all read from the same one.
    for (int i = 0; i < team.size() && count != 0; ++i) {
        const int rank = (team.rank() + i) % team.size();
        const auto theirs = team.value_of<SymmetricAddress>(rank);
        team.channel().get(team.on(team.rank(), to + block(rank, strides.to)).mapped,
                           team.on(rank, theirs + block(team.rank(), strides.from)), strides,
                           Blocking::no);
    }
    team.sync();
}

}  // namespace farside::job
