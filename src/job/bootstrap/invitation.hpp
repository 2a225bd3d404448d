#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "os/fd.hpp"

namespace farside::job {

// How a PE finds its launcher: the socket that it inherits, described in an environment variable.
//
// The variable passes through wrappers, and would pass on to the programs that a PE starts. So the
// first process to load the library writes its number into it, and those programs run alone.
class Invitation {
  public:
    static constexpr const char* variable = "FARSIDE_JOB";

    // The variable's value.
    static std::string write(int socket, int pes);

    // Claims this process's invitation, if it has one. Call it as early as possible.
    static std::optional<Invitation> claim();

    // Whether a process further up has a job of its own, or oshrun started us.
    static bool inherited();
    // For a PE of another launcher: makes the programs that it starts run alone too.
    static void claim_without_oshrun();

    int pes() const { return pes_; }

    // Takes the socket. Throws if a wrapper has closed it.
    os::Fd accept() const;

  private:
    std::string text_;
    int socket_ = -1;
    ino_t inode_ = 0;
    int pes_ = 0;
};

}  // namespace farside::job
