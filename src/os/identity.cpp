#include "os/identity.hpp"

#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <string>

#include "base/error.hpp"
#include "os/fd.hpp"

namespace farside::os {

std::uint64_t random_number() {
    std::uint64_t number = 0;
    while (number == 0) {
        if (TEMP_FAILURE_RETRY(::getrandom(&number, sizeof number, 0)) < 0) {
            throw_errno("get a random number");
        }
    }
    return number;
}

std::string host_name() {
    std::array<char, 256> name{};
    ::gethostname(name.data(), name.size() - 1);
    return name.data();
}

HostId HostId::of_this_thread() {
    std::string boot = read_file("/proc/sys/kernel/random/boot_id").value_or("");
    std::erase(boot, '-');
    constexpr std::size_t digits = 16;
    struct stat network{};
    if (boot.size() < digits || ::stat("/proc/thread-self/ns/net", &network) != 0) {
        throw Error(Fault::no_resources, "cannot tell which host this is; mount /proc");
    }
    HostId id{.network = network.st_ino};
    std::from_chars(boot.data(), boot.data() + digits, id.machine, 16);
    return id;
}

}  // namespace farside::os
