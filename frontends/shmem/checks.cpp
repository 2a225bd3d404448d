#include "shmem/checks.hpp"

#include <cstring>

#include "job/lifecycle/call.hpp"
#include "shmem/library.hpp"

namespace farside::shmem {

void compare_calls(job::Team& team, fmt::string_view format, fmt::format_args values) {
    if (is_exiting()) return;
    std::string mine = fmt::format("{}({})", current_routine, fmt::vformat(format, values));
    mine.resize(std::min(mine.size(), job::Team::max_payload - 1));
    team.exchange(mine.c_str(), mine.size() + 1);
    const auto canonical = [](std::string_view call) {
        return call == "shmem_sync_all()" ? "shmem_team_sync()" : call;
    };
    for (int rank = 0; rank < team.size(); ++rank) {
        const auto* const text = reinterpret_cast<const char*>(team.payload_of(rank));
        const std::string_view theirs(text, ::strnlen(text, job::Team::max_payload));
        if (canonical(theirs) == canonical(mine)) continue;
        throw Error(
            "this PE calls {}, but PE {} calls {}; all members must make the same calls, in the "
            "same order",
            mine, team.pes().at(rank), theirs);
    }
}

void refuse_misaligned(const void* word, std::size_t bytes) {
    throw Error("address {0} is misaligned; an atomic of {1} bytes needs a multiple of {1}", word,
                bytes);
}

std::string name_of(Symmetric object) {
    const job::SymmetricMemory& memory = library().job.memory();
    const std::optional<job::SymmetricAddress> found = memory.find(object.address, 1);
    if (!found) return "not symmetric";
    if (found->segment == job::SymmetricMemory::heap_segment)
        return fmt::format("heap+{}", found->offset);
    return fmt::format("globals+{}", found->offset);
}

void check_local(const void* first, std::size_t blocks, std::size_t block_bytes,
                 std::ptrdiff_t stride) {
    const job::SymmetricMemory& memory = library().job.memory();
    const std::optional<job::SymmetricAddress> found = memory.find(first, 1);
    if (found && found->segment == job::SymmetricMemory::heap_segment)
        memory.locate(first, blocks, block_bytes, stride, job::Access::read);
}

}  // namespace farside::shmem
