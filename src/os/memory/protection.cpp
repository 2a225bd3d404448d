#include "os/memory/protection.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <string>

#include "base/bytes.hpp"
#include "os/fd.hpp"

namespace farside::os {
namespace {

constexpr const char* list_of_mappings = "/proc/self/maps";

struct MappedRange {
    std::uintptr_t start;
    std::uintptr_t end;
    bool readable;
    bool writable;
    bool shared;
};

// `next(address)` gives the first mapping that ends after it, if there is one.
template <typename Next>
Surroundings survey(Bytes range, Next next) {
    Surroundings found{range, Protection::writable};
    std::uintptr_t first = start_of(range);
    std::uintptr_t checked = first;
    while (checked < end_of(range)) {
        const std::optional<MappedRange> mapped = next(checked);
        if (!mapped || mapped->start > checked || !mapped->readable)
            return {range, Protection::inaccessible};
        if (!mapped->writable) found.least = Protection::read_only;
        found.shared = found.shared || mapped->shared;
        first = std::min(first, mapped->start);
        checked = mapped->end;
    }
    found.mappings = between(first, checked);
    return found;
}

// Nothing if the kernel lacks PROCMAP_QUERY.
std::optional<Surroundings> try_query(Bytes range) {
    struct Query {
        std::uint64_t size = sizeof(Query);
        std::uint64_t flags = 0;
        std::uint64_t address = 0;
        std::uint64_t start = 0;
        std::uint64_t end = 0;
        std::uint64_t protection = 0;
        std::array<std::uint64_t, 7> unused{};
    };
    const Fd maps(::open(list_of_mappings, O_RDONLY | O_CLOEXEC));
    bool answered = true;
    const Surroundings found = survey(range, [&](std::uintptr_t at) -> std::optional<MappedRange> {
        Query query{.address = at};
        if (::ioctl(maps.get(), _IOWR('f', 17, Query), &query) == 0) {
            return MappedRange{query.start, query.end, (query.protection & 1) != 0,
                               (query.protection & 2) != 0, (query.protection & 8) != 0};
        }
        answered = errno == ENOENT;
        return std::nullopt;
    });
    return answered ? std::optional(found) : std::nullopt;
}

Surroundings read_list(Bytes range) {
    std::ifstream maps(list_of_mappings);
    if (!maps) return {range, Protection::writable, true};
    return survey(range, [&](std::uintptr_t at) -> std::optional<MappedRange> {
        for (std::string line; std::getline(maps, line);) {
            // "START-END rwxp ..."
            char* rest = nullptr;
            const std::uintptr_t start = std::strtoul(line.c_str(), &rest, 16);
            const std::uintptr_t end = std::strtoul(rest + 1, &rest, 16);
            if (end > at)
                return MappedRange{start, end, rest[1] == 'r', rest[2] == 'w', rest[4] == 's'};
        }
        return std::nullopt;
    });
}

}  // namespace

Surroundings surroundings_of(Bytes range, Inquiry inquiry) {
    const auto found = inquiry == Inquiry::best ? try_query(range) : std::nullopt;
    return found ? *found : read_list(range);
}

Protection protection_of(Bytes range, Inquiry inquiry) {
    if (const auto found = inquiry == Inquiry::best ? try_query(range) : std::nullopt)
        return found->least;
    // Touching this many pages costs about what reading a long list does. An emulator may accept
    // any advice, which a range that cannot exist shows.
    const Bytes pages = pages_around(range);
    static const bool advice_is_checked = ::madvise(nullptr, 1, MADV_POPULATE_WRITE) != 0;
    if (pages.size() <= MiB && advice_is_checked &&
        ::madvise(pages.data(), pages.size(), MADV_POPULATE_WRITE) == 0) {
        return Protection::writable;
    }
    return read_list(range).least;
}

}  // namespace farside::os
