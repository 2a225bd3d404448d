#pragma once

#include <sys/types.h>

#include <farside/farside.hpp>
#include <string_view>

#include "os/fd.hpp"

namespace farside {

// This program again, as an unrelated process with an engine and one region. It can be stopped and
// killed, which a second engine in our own process cannot.
class OtherProcess {
  public:
    static constexpr std::string_view argument = "serve";
    static constexpr std::size_t region_bytes = 1 << 20;
    // What that process runs.
    static int serve();

    OtherProcess();
    OtherProcess(const OtherProcess&) = delete;
    OtherProcess& operator=(const OtherProcess&) = delete;
    ~OtherProcess();

    // Has it put that byte all over one of our regions, and keep the key. Returns how that ended.
    Fault fill(const Engine& owner, const Blob& region_key, std::byte value) const;
    // Waits until the signal has had its effect.
    void signal(int number) const;
    pid_t pid() const { return pid_; }

    Blob address;
    Blob key;

  private:
    os::Fd socket_;
    pid_t pid_ = 0;
};

}  // namespace farside
