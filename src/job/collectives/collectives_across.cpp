#include "job/collectives/collectives_across.hpp"

#include "job/collectives/delegates.hpp"

namespace farside::job::across {
namespace {

void copy_unless_same(std::byte* to, const std::byte* from, std::size_t bytes) {
    if (to != nullptr && to != from) cpu::copy(to, from, bytes);
}

// Bruck's algorithm. Parcel i starts out for the host that is i ahead, and ends as the one from the
// host that is i behind.
void pass_round(Hosts& hosts, std::vector<Blob>& parcels) {
    const auto leader = [&](int ahead) {
        return hosts.leader_pe((hosts.mine() + ahead + hosts.count()) % hosts.count());
    };
    for (int distance = 1; distance < hosts.count(); distance *= 2) {
        for (int i = 0; const Blob& parcel : parcels) {
            if ((i++ & distance) != 0) hosts.post(leader(distance), parcel);
        }
        for (int i = 0; Blob & parcel : parcels) {
            if ((i++ & distance) != 0) parcel = hosts.receive(leader(-distance));
        }
    }
}

}  // namespace

void broadcast(Team& team, std::byte* dest, const std::byte* source, std::size_t bytes, int root) {
    const bool is_root = team.rank() == root;
    if (bytes <= Team::longest_to_combine) {
        Blob value = is_root ? Blob(source, source + bytes) : Blob(bytes);
        team.spread(value, root, true);
        copy_unless_same(dest, value.data(), bytes);
        return;
    }
    HostSync& host = team.host();
    const int root_pe = team.pes().at(root);
    const int delegate = std::max(host.seat_of(root_pe), 0);
    const SymmetricAddress buffer =
        team.memory().locate(is_root ? source : dest, bytes, Access::read);
    if (host.seat() == delegate) {
        Delegates delegates(team, buffer, Delegates::even_blocks(bytes, team.hosts().count()),
                            root_pe);
        delegates.scatter();
        delegates.all_gather();
    }
    host.exchange(buffer);
    copy_unless_same(dest, team.at_seat(delegate, host.value_of<SymmetricAddress>(delegate)),
                     bytes);
    team.sync();
}

void collect(Team& team, SymmetricAddress dest, const std::byte* source,
             std::span<const std::size_t> offsets) {
    const auto visit_part = [&](int rank, const Delegates::VisitRange& visit) {
        const auto index = static_cast<std::size_t>(rank);
        visit(offsets[index], offsets[index + 1] - offsets[index]);
    };
    HostSync& host = team.host();
    host.exchange(dest);
    std::byte* const leaders_dest = team.at_seat(0, host.value_of<SymmetricAddress>(0));
    visit_part(team.rank(), [&](std::size_t offset, std::size_t bytes) {
        copy_unless_same(leaders_dest + offset, source, bytes);
    });
    host.sync();
    if (team.leads_host()) {
        const std::vector<std::vector<int>> ranks = team.hosts().ranks();
        const auto blocks = [&](int block, const Delegates::VisitRange& visit) {
            for (const int rank : ranks[static_cast<std::size_t>(block)]) visit_part(rank, visit);
        };
        Delegates(team, dest, blocks, std::nullopt).all_gather();
    }
    host.sync();
    copy_unless_same(team.at_seat(host.seat(), dest), leaders_dest, offsets.back());
    team.sync();
}

// A parcel has the blocks from one host to another, by sender and then by receiver.
void alltoall(Team& team, SymmetricAddress dest, SymmetricAddress source, const Strides& block) {
    struct Buffers {
        SymmetricAddress dest;
        SymmetricAddress source;
    };
    HostSync& host = team.host();
    host.exchange(Buffers{dest, source});
    if (!team.leads_host()) {
        host.sync();
        return;
    }
    Hosts& hosts = team.hosts();
    const std::vector<std::vector<int>> ranks = hosts.ranks();
    const auto ranks_on = [&](int ahead) -> const std::vector<int>& {
        return ranks[static_cast<std::size_t>(hosts.mine() + ahead + hosts.count()) % ranks.size()];
    };
    const auto place = [&](int seat, SymmetricAddress start, int rank, std::ptrdiff_t stride) {
        return team.at_seat(seat, start) +
               (rank * static_cast<std::ptrdiff_t>(block.blocks) * stride);
    };
    const std::size_t bytes = block.blocks * block.block_bytes;
    const auto packed = static_cast<std::ptrdiff_t>(block.block_bytes);
    const auto parcel_bytes = [&](int ahead) {
        return ranks_on(0).size() * ranks_on(ahead).size() * bytes;
    };

    std::vector<Blob> parcels;
    for (int i = 0; i < hosts.count(); ++i) {
        std::byte* to = parcels.emplace_back(parcel_bytes(i)).data();
        for (int seat = 0; seat < host.size(); ++seat) {
            for (const int rank : ranks_on(i)) {
                cpu::copy_strided(
                    to, place(seat, host.value_of<Buffers>(seat).source, rank, block.from),
                    {block.blocks, block.block_bytes, packed, block.from});
                to += bytes;
            }
        }
    }
    pass_round(hosts, parcels);
    for (int i = 0; const Blob& parcel : parcels) {
        Team::expect_size(parcel, parcel_bytes(-i));
        const std::byte* from = parcel.data();
        for (const int rank : ranks_on(-i++)) {
            for (int seat = 0; seat < host.size(); ++seat, from += bytes) {
                cpu::copy_strided(place(seat, host.value_of<Buffers>(seat).dest, rank, block.to),
                                  from, {block.blocks, block.block_bytes, block.to, packed});
            }
        }
    }
    host.sync();
}

}  // namespace farside::job::across
