#include "nvshmem/teams.hpp"

#include <algorithm>
#include <bit>
#include <thread>

#include "base/error.hpp"

namespace farside::nvshmem {

Teams::Teams(job::Job& job, const std::vector<int>& neighbours, const Heap& heap,
             Clock::duration timeout)
    : job_(job),
      heap_(heap),
      timeout_(timeout),
      pe_(job.pe()),
      sign_up_(static_cast<std::uint64_t*>(job.heap().allocate_zeroed(
          most_joining * static_cast<std::size_t>(job.pes()) * sizeof *sign_up_))) {
    job::Team* const host = &job.named_teams().get(neighbours);
    const job::PeRange on_host = job::PeRange::of_sorted(neighbours);
    add(NVSHMEM_TEAM_WORLD, {job.world().pes(), &job.world(), nullptr});
    add(NVSHMEMX_TEAM_NODE, {on_host, host, nullptr});
    add(NVSHMEM_TEAM_SHARED, heap.maps_neighbours()
                                 ? Entry{on_host, host, nullptr}
                                 : Entry{{pe_, 1, 1}, &job.named_teams().get({pe_}), nullptr});
}

const Teams::Entry& Teams::at(nvshmem_team_t team) const {
    const auto handle = static_cast<std::size_t>(team);
    if (handle >= entries_.size() || entries_.at(handle).members == nullptr) refuse_team(team);
    return entries_.at(handle);
}

void Teams::add(std::size_t handle, Entry entry) {
    const job::PeRange pes = entry.pes;
    const int first = entry.list ? heap_.list_for_kernels(handle, *entry.list) : pes.first;
    describe(
        handle,
        {first, pes.stride, pes.size, pes.rank_of(pe_).value_or(0), pes.table != nullptr, 0, {}});
    entries_.at(handle) = std::move(entry);
}

void Teams::describe(std::size_t handle, const kernel::Team& view) const {
    heap_.staging().write(reinterpret_cast<std::byte*>(&heap_.reserved().teams[handle]), &view,
                          sizeof view);
}

std::optional<std::size_t> Teams::agree_on_handle(job::Team& members) const {
    std::uint64_t used = 0;
    for (std::size_t i = 0; i < entries_.size(); ++i)
        used |= std::uint64_t{entries_.at(i).members != nullptr} << i;
    members.exchange(used);
    for (int rank = 0; rank < members.size(); ++rank) used |= members.value_of<std::uint64_t>(rank);
    const auto handle = static_cast<std::size_t>(std::countr_one(used));
    return handle == entries_.size() ? std::nullopt : std::optional(handle);
}

std::optional<nvshmem_team_t> Teams::split(nvshmem_team_t parent, job::PeRange ranks,
                                           int contexts) {
    const Entry& from = at(parent);
    job::Team& all = *from.members;
    const std::optional<std::size_t> handle = agree_on_handle(all);
    if (!handle) return std::nullopt;
    if (from.list) {
        const job::PeRange chosen = from.pes.select(ranks);
        if (!chosen.rank_of(pe_)) return NVSHMEM_TEAM_INVALID;
        std::vector<int> pes(static_cast<std::size_t>(chosen.size));
        for (int rank = 0; int& pe : pes) pe = chosen.at(rank++);
        return add_listed(*handle, std::move(pes), contexts);
    }

    job::Team::Split made = all.split(ranks);
    if (!made.succeeded) return std::nullopt;
    job::Team* const members = made.team.get();
    if (members == nullptr) return NVSHMEM_TEAM_INVALID;
    add(*handle, {from.pes.select(ranks), members, std::move(made.team), contexts});
    members->sync();  // before any kernel writes to what add() has zeroed
    return static_cast<nvshmem_team_t>(*handle);
}

// A serial number, above the PE where the members sign up.
std::uint64_t Teams::new_id() {
    return std::uint64_t{++ids_} << 32 | static_cast<std::uint64_t>(pe_);
}

std::optional<nvshmem_team_t> Teams::join(std::uint64_t id, int size, int rank, int contexts) {
    if (id >> 32 == 0 || std::cmp_greater_equal(id & UINT32_MAX, job_.pes()))
        throw Error("{:#x} is no team's id; take one from nvshmemx_team_get_uniqueid", id);
    if (size > job_.pes() || rank < 0 || rank >= size)
        throw Error("a job of {} PEs has no team of {} with a rank {}", job_.pes(), size, rank);
    std::vector<int> pes = meet_by_id(id, size, rank);
    const std::optional<std::size_t> handle = agree_on_handle(members_of(pes));
    if (!handle) return std::nullopt;
    return add_listed(*handle, std::move(pes), contexts);
}

// Each member writes its PE in its rank's word, under the id's serial number.
std::vector<int> Teams::meet_by_id(std::uint64_t id, int size, int rank) const {
    const job::SymmetricMemory& memory = job_.memory();
    const std::uint64_t serial = id >> 32;
    const auto word_of = [&](int member) {
        const std::uint64_t* const word =
            sign_up_ + (serial % most_joining * static_cast<std::size_t>(job_.pes())) + member;
        return memory.on(static_cast<int>(id & UINT32_MAX),
                         memory.locate(word, sizeof *word, job::Access::write));
    };
    job::Channel channel = job_.new_channel();
    if (channel.atomic(AtomicOp::swap, word_of(rank),
                       serial << 32 | static_cast<std::uint64_t>(pe_)) >>
            32 ==
        serial)
        throw Error("rank {} is taken; give each member its own, and each team a new id", rank);
    const Clock::time_point deadline = Clock::now() + (30 * timeout_);
    std::vector<int> pes;
    while (std::ssize(pes) < size) {
        const auto word =
            channel.atomic<std::uint64_t>(AtomicOp::load, word_of(static_cast<int>(pes.size())), 0);
        if (word >> 32 == serial) {
            pes.push_back(static_cast<int>(word & UINT32_MAX));
            continue;
        }
        if (Clock::now() > deadline)
            throw Error(
                "rank {} has not joined within 30 times FARSIDE_TIMEOUT; all members must call "
                "this",
                pes.size());
        job_.waiter().let_others_run();
        std::this_thread::sleep_for(200us);
    }
    return pes;
}

job::Team& Teams::members_of(std::vector<int> pes) const {
    std::ranges::sort(pes);
    return job_.named_teams().get(pes);
}

nvshmem_team_t Teams::add_listed(std::size_t handle, std::vector<int> pes, int contexts) {
    job::Team& members = members_of(pes);
    const auto list = std::make_shared<const std::vector<int>>(std::move(pes));
    add(handle, {{0, 1, members.size(), list->data(), true}, &members, nullptr, contexts, list});
    members.sync();
    return static_cast<nvshmem_team_t>(handle);
}

void Teams::destroy(nvshmem_team_t team) {
    const Entry& entry = at(team);
    if (!entry.owned && !entry.list)
        throw Error("team {} is predefined; destroy only teams that the program has made", team);
    heap_.gpu().synchronize();
    entry.members->sync();
    describe(static_cast<std::size_t>(team), {});
    entries_.at(static_cast<std::size_t>(team)) = {};
}

void Teams::announce_departure(const std::function<void(const Place&, std::uint64_t)>& put) const {
    for (std::size_t handle = 0; handle < entries_.size(); ++handle) {
        const Entry& entry = entries_.at(handle);
        if (entry.members == nullptr) continue;
        kernel::Team& view = heap_.reserved().teams[handle];
        std::uint64_t syncs = 0;
        heap_.staging().read(&syncs, reinterpret_cast<std::byte*>(&view.syncs), sizeof syncs);
        const std::uint64_t* arrival = view.arrivals;
        for (std::int64_t distance = 1; distance < entry.pes.size; distance *= 2, ++arrival) {
            const auto rank =
                static_cast<int>((entry.pes.rank_of(pe_).value_or(0) + distance) % entry.pes.size);
            put(heap_.place_of(arrival, entry.pes.at(rank)), syncs | kernel::Team::left);
        }
    }
}

void refuse_team(nvshmem_team_t team) {
    if (team == NVSHMEM_TEAM_INVALID)
        throw Error("the team is NVSHMEM_TEAM_INVALID; only its members may call this");
    throw Error("this PE has no team {}; has it been destroyed?", team);
}

}  // namespace farside::nvshmem
