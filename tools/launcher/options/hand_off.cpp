#include "launcher/options/hand_off.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <thread>

#include "launcher/launch.hpp"
#include "launcher/options/launcher_commands.hpp"
#include "launcher/options/linked_mpi.hpp"
#include "launcher/pe_process.hpp"
#include "os/program/command.hpp"

namespace farside::launcher {
namespace {

using enum LauncherKind;

std::string variable(const char* name) {
    const char* const value = std::getenv(name);
    return value == nullptr ? "" : value;
}

int pes_given(const RunOptions& options) {
    return std::accumulate(options.programs.begin(), options.programs.end(), 0,
                           [](int sum, const Program& each) { return sum + each.pes; });
}

std::optional<std::string> find_other_host(const HostList& hosts) {
    const auto other = std::ranges::find_if_not(hosts, &Host::is_this_machine);
    return other == hosts.end() ? std::nullopt : std::optional(other->name);
}

// A batch script's job is meant for all of its nodes, unless it fits on this one.
bool spills_into_allocation(const RunOptions& options) {
    const int pes = pes_given(options);
    const bool fits = options.pes_for_each == 0
                          ? pes <= static_cast<int>(std::thread::hardware_concurrency())
                          : pes != 0 && pes <= options.pes_for_each;
    if (fits || !options.hosts.empty()) return false;
    // Within a step, srun has started one of us on each node. Special steps have huge numbers.
    const std::string nodes = variable("SLURM_JOB_NUM_NODES");
    const std::size_t step_digits = variable("SLURM_STEP_ID").size();
    if (!nodes.empty()) return nodes != "1" && (step_digits == 0 || step_digits > 9);
    const std::string file = variable("PBS_NODEFILE");
    return !file.empty() && ::access(file.c_str(), R_OK) == 0 &&
           find_other_host(read_host_file(file, 1));
}

// Completes "this job ...", unless it is empty.
std::string reason_for_other_hosts(const RunOptions& options) {
    std::optional<std::string> other = find_other_host(options.hosts);
    for (const Program& program : options.programs) {
        if (!other) other = find_other_host(program.hosts);
    }
    if (other) return "has PEs on " + *other;
    return spills_into_allocation(options) ? "needs the other nodes of its allocation" : "";
}

LauncherKind kind_of(const std::filesystem::path& launcher) {
    const std::string text = os::output_of({launcher, "--version"});
    const auto has = [&](const char* word) { return text.find(word) != std::string::npos; };
    if (has("Open MPI") || has("OpenRTE")) return open_mpi;
    if (has("HYDRA") || has("Intel(R) MPI")) return hydra;
    return has("slurm") ? slurm : none;
}

// The likeliest first. Debian gives each MPI's launcher a name of its own.
Arguments candidates_for(const std::optional<LinkedMpi>& mpi, LauncherKind preferred) {
    if (!variable("FARSIDE_LAUNCHER").empty()) return {variable("FARSIDE_LAUNCHER")};
    Arguments names;
    if (mpi) {
        std::filesystem::path prefix = mpi->library.parent_path().parent_path();
        if (prefix.filename() == "lib") prefix = prefix.parent_path();  // as in lib/release
        if (prefix != "/" && prefix != "/usr") names.push_back(prefix / "bin/mpiexec");
    }
    if (preferred != none)
        names.emplace_back(preferred == hydra ? "mpiexec.hydra" : "mpirun.openmpi");
    names.insert(names.end(), {"mpirun", "mpiexec", "mpiexec.hydra"});
    if (!variable("SLURM_JOB_ID").empty()) names.emplace_back("srun");
    return names;
}

[[noreturn]] void refuse_for_lack_of(LauncherKind wanted, const std::string& reason) {
    std::string remedy = "Open MPI (on Debian, openmpi-bin) or MPICH (mpich)";
    if (wanted == open_mpi) remedy = "Open MPI's mpirun (on Debian, openmpi-bin)";
    if (wanted == hydra) remedy = "MPICH's mpiexec (on Debian, mpich)";
    const std::string named = variable("FARSIDE_LAUNCHER");
    throw StartError(
        named.empty()
            ? fmt::format(
                  "this job {}, so it needs another launcher, and none that fits is on PATH; "
                  "install {}",
                  reason, remedy)
            : fmt::format("FARSIDE_LAUNCHER={:?} is no mpirun, mpiexec or srun that can be run; "
                          "name {}",
                          named, remedy),
        StartError::not_found);
}

std::string quote_for_shell(const Arguments& command) {
    Arguments words;
    for (const std::string& word : command) {
        const auto is_plain = [](unsigned char c) {
            return std::isalnum(c) != 0 || std::strchr("_=.,:+/-@%", c) != nullptr;
        };
        std::string quoted;
        for (const char c : word) quoted += c == '\'' ? "'\\''" : std::string(1, c);
        words.push_back(!word.empty() && std::ranges::all_of(word, is_plain) ? word
                                                                             : "'" + quoted + "'");
    }
    return fmt::format("{}", fmt::join(words, " "));
}

}  // namespace

std::optional<HandOff> plan_hand_off(const RunOptions& options) {
    std::string reason = reason_for_other_hosts(options);
    if (reason.empty() && (pes_given(options) == 1 || variable("FARSIDE_LAUNCHER") == "none"))
        return std::nullopt;
    std::optional<LinkedMpi> mpi;
    for (const Program& program : options.programs) {
        if (!mpi) mpi = find_linked_mpi(program);
    }
    if (mpi)
        reason = fmt::format("runs {:?}, which is linked with {}", mpi->program,
                             mpi->library.filename().string());
    if (reason.empty()) return std::nullopt;

    const LauncherKind wanted = mpi ? mpi->launcher : none;
    const LauncherKind preferred =
        wanted != none || options.foreign.empty() ? wanted : options.foreign.back().owner;
    for (const std::string& name : candidates_for(mpi, preferred)) {
        const std::filesystem::path launcher = find_on_path(name);
        const LauncherKind kind = launcher.empty() ? none : kind_of(launcher);
        const bool fits =
            !mpi || kind == wanted || kind == slurm || name == variable("FARSIDE_LAUNCHER");
        if (kind != none && fits)
            return HandOff{kind, command_for(kind, launcher, options, wanted)};
    }
    refuse_for_lack_of(wanted, reason);
}

int run(const std::string& name, const Arguments& arguments) {
    const RunOptions options = RunOptions::parse(name, arguments);
    if (options.wants_help || options.wants_version) {
        fmt::print("{}",
                   options.wants_help ? RunOptions::help(name) : "Farside " FARSIDE_VERSION "\n");
        return EXIT_SUCCESS;
    }
    const std::optional<HandOff> hand_off = plan_hand_off(options);
    options.note_ignored(hand_off ? hand_off->launcher : none);
    if (options.shows) {
        fmt::print("{}\n", hand_off ? quote_for_shell(hand_off->command)
                                    : "# " + name + " starts this job itself, on this machine");
        return EXIT_SUCCESS;
    }
    if (!hand_off) return launch(options);
    ::execv(hand_off->command[0].c_str(), os::argv_of(hand_off->command).data());
    throw StartError(fmt::format("cannot run {:?}: {}", hand_off->command[0], std::strerror(errno)),
                     StartError::not_runnable);
}

}  // namespace farside::launcher
