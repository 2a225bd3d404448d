#pragma once

#include <sys/types.h>

#include <optional>

#include "duplex.hpp"

namespace harness {

// This program again, which sends back what it receives. An empty message makes it exit at once,
// after a last short one. It can be stopped and killed, or be on another host.
class Echo {
  public:
    static constexpr std::string_view argument = "echo";
    static constexpr std::size_t room = 16 << 20;
    static constexpr std::size_t last_bytes = 8;
    // What that process runs.
    static int serve(const std::string& folder);

    // `prefix` is a command that runs it.
    explicit Echo(const Net& net, std::vector<std::string> prefix = {});
    Echo(const Echo&) = delete;
    Echo& operator=(const Echo&) = delete;
    ~Echo();

    // Waits until the signal has had its effect.
    void signal(int number) const;
    Duplex* operator->() { return &*duplex_; }  // NOLINT(*-unchecked-optional-access)

  private:
    std::filesystem::path folder_;
    pid_t pid_ = 0;
    std::optional<Duplex> duplex_;
};

}  // namespace harness
