#include "os/limits.hpp"

#include <sys/resource.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <sstream>
#include <string>

#include "os/fd.hpp"

namespace farside::os {
namespace {

std::size_t soft_limit(int resource) {
    rlimit limit{};
    return ::getrlimit(resource, &limit) == 0 ? limit.rlim_cur : SIZE_MAX;
}

// A group is bound by its ancestors' limits too.
std::size_t lowest_limit(const std::string& root, std::string group, const char* file) {
    std::size_t lowest = SIZE_MAX;
    for (;;) {
        const std::string text = read_file(root + group + "/" + file).value_or("");
        std::size_t limit = SIZE_MAX;
        std::from_chars(text.data(), text.data() + text.size(), limit);  // "max" leaves it
        lowest = std::min(lowest, limit);
        const std::size_t slash = group.rfind('/');
        if (slash == std::string::npos) return lowest;
        group.resize(slash);
    }
}

}  // namespace

std::size_t machine_memory() {
    struct sysinfo info{};
    return ::sysinfo(&info) == 0 ? (info.totalram + info.totalswap) * info.mem_unit : SIZE_MAX;
}

std::size_t control_group_memory_limit() {
    std::istringstream groups(read_file("/proc/self/cgroup").value_or(""));
    std::size_t lowest = SIZE_MAX;
    for (std::string line; std::getline(groups, line);) {
        const std::string group = line.substr(line.rfind(':') + 1);
        if (line.starts_with("0::")) {
            lowest = std::min(lowest, lowest_limit("/sys/fs/cgroup", group, "memory.max"));
        } else if (line.find(":memory:") != std::string::npos) {
            lowest = std::min(
                lowest, lowest_limit("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes"));
        }
    }
    return lowest;
}

std::size_t address_space_limit() { return soft_limit(RLIMIT_AS); }

std::size_t file_size_limit() { return soft_limit(RLIMIT_FSIZE); }

std::size_t pinned_memory_limit() { return soft_limit(RLIMIT_MEMLOCK); }

}  // namespace farside::os
