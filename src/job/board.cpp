#include "job/board.hpp"

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "job/launch_protocol.hpp"

namespace farside::job {

static_assert(std::atomic<Verdict>::is_always_lock_free, "processes share no lock table");

std::size_t Board::size_for(int pes) {
    return align_up(
        sizeof(Header) + (static_cast<std::size_t>(pes) * (sizeof(PeRecord) + sizeof(int))),
        os::page_size());
}

os::MemoryFile Board::create(int pes, bool crowded) {
    os::MemoryFile file(label, size_for(pes));
    const Board board(file.fd(), pes);
    board.header().version = launch::version;
    board.header().pes = pes;
    board.header().crowded = crowded;
    return file;
}

Board Board::of_unknown_size(int fd) {
    const Board start(fd, 1);
    if (start.header().version != launch::version || start.header().pes < 1)
        throw Error("that job uses another build of Farside; use the `farside` built with it");
    return {fd, start.header().pes};
}

Board::Board(int fd, int pes) : pes_(pes), mapping_(os::Mapping::of_file(fd, 0, size_for(pes))) {}

PeRecord& Board::record(int pe) const {
    return reinterpret_cast<PeRecord*>(mapping_.data() + sizeof(Header))[pe];
}

int& Board::host_of(int pe) const { return reinterpret_cast<int*>(&record(pes_))[pe]; }

std::vector<int> Board::leaders() const {
    std::vector<int> found;
    for (int pe = 0; pe < pes_; ++pe) {
        if (host_of(pe) == pe) found.push_back(pe);
    }
    return found;
}

bool Board::claim_warning(std::size_t rail) const {
    const std::uint64_t bit = std::uint64_t{1} << (rail % 64);
    return (header().warned_of.fetch_or(bit) & bit) == 0;
}

bool Board::give(Verdict verdict) const {
    Verdict none{};
    return header().verdict.compare_exchange_strong(none, verdict);
}

std::optional<Verdict> Board::verdict() const {
    const Verdict verdict = header().verdict.load();
    return verdict.kind == Verdict::Kind::none ? std::nullopt : std::optional(verdict);
}

}  // namespace farside::job
