#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/options/host_list.hpp"

// oshrun's command line, in the spellings of Open MPI's mpirun and of Hydra's mpiexec.
namespace farside::launcher {

using Arguments = std::vector<std::string>;

// One of the parts that colons separate.
struct Program {
    int pes = 0;            // 0 if it is not given
    Arguments variables{};  // NAME or NAME=value
    std::string directory{};
    HostList hosts{};
    Arguments command{};
};

enum class LauncherKind : std::uint8_t { none, open_mpi, hydra, slurm };

// An option that only another launcher can act on, if any can.
struct ForeignOption {
    LauncherKind owner;
    Arguments words;
};

struct RunOptions {
    std::vector<Program> programs;
    // What is given for the whole job.
    HostList hosts;
    Arguments variables;

    // "ppr:2:socket" is 2 for each socket.
    int pes_for_each = 0;
    std::string resource = "node";
    std::string map_by;  // without a number for each resource
    int cores_for_each_pe = 0;
    bool counts_hardware_threads = false;
    std::string bind_to;
    std::string bind_qualifiers;  // as in "core:overload-allowed", with the colon
    bool oversubscribes = true;
    bool wraps_round = false;  // past the last host, as Hydra does
    bool reports_bindings = false;

    std::string tag;  // %r is the PE, %h the host, and %s the stream
    bool has_input = true;
    bool merges_errors = false;
    int seconds = 0;
    std::vector<ForeignOption> foreign;

    bool quiet = false;
    bool shows = false;
    bool wants_help = false;
    bool wants_version = false;

    // Throws a UsageError. `name` is the command's.
    static RunOptions parse(const std::string& name, const Arguments& arguments);
    static std::string help(const std::string& name);

    // Prints a note for each foreign option that this launcher does not own.
    void note_ignored(LauncherKind launcher) const;
};

}  // namespace farside::launcher
