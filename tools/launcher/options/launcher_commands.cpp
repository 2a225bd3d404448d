#include "launcher/options/launcher_commands.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/log.hpp"

namespace farside::launcher {
namespace {

using enum LauncherKind;

Arguments& operator+=(Arguments& command, const Arguments& words) {
    command.insert(command.end(), words.begin(), words.end());
    return command;
}

// `unknown_slots` follows a host whose slots are not given.
std::string list_hosts(const HostList& hosts, const char* unknown_slots) {
    Arguments items;
    for (const auto& [name, slots] : hosts)
        items.push_back(slots == 0 ? name + unknown_slots : fmt::format("{}:{}", name, slots));
    return fmt::format("{}", fmt::join(items, ","));
}

// 0 if only the launcher can know.
int pes_of(const Program& program, const RunOptions& options) {
    if (program.pes != 0 || options.resource != "node") return program.pes;
    int pes = 0;
    for (const Host& host : options.hosts) {
        const int here = options.pes_for_each != 0 ? options.pes_for_each : host.slots;
        if (here == 0) return 0;
        pes = std::min(pes + here, most_pes);
    }
    return pes;
}

void note_untranslated(const RunOptions& options, bool given, const char* what,
                       const char* launcher) {
    if (given && !options.quiet)
        log("note: {} is ignored, since {} has no such option", what, launcher);
}

// On other hosts mpirun gives PEs only the variables that it is told to.
Arguments settings_in_environment() {
    constexpr std::array prefixes{"FARSIDE_", "SHMEM_", "SMA_", "NVSHMEM_", "FI_"};
    Arguments names;
    for (char** entry = environ; *entry != nullptr; ++entry) {
        const std::string_view text = *entry;
        if (std::ranges::any_of(prefixes,
                                [&](const char* start) { return text.starts_with(start); }))
            names.emplace_back(text.substr(0, text.find('=')));
    }
    return names;
}

std::string open_mpi_mapping(const RunOptions& options) {
    std::string mapping = options.map_by.empty() ? "slot" : options.map_by;
    if (options.pes_for_each != 0)
        mapping = fmt::format("ppr:{}:{}", options.pes_for_each, options.resource);
    if (options.cores_for_each_pe != 0) mapping += fmt::format(":PE={}", options.cores_for_each_pe);
    return mapping + (options.oversubscribes ? ":OVERSUBSCRIBE" : ":NOOVERSUBSCRIBE");
}

void add_for_open_mpi(Arguments& command, const RunOptions& options) {
    // mpirun refuses a mapping beside one of its other ways to place ranks.
    const auto places = [](const ForeignOption& option) {
        const std::string& name = option.words[0];
        return name.ends_with("-rankfile") || name.ends_with("-rf") ||
               name.find("-cpu-") != std::string::npos;
    };
    if (std::ranges::none_of(options.foreign, places))
        command += {"--map-by", open_mpi_mapping(options)};
    if (!options.has_input) command += {"--stdin", "none"};
    if (!options.bind_to.empty())
        command += {"--bind-to", options.bind_to + options.bind_qualifiers};
    if (options.counts_hardware_threads) command += {"--use-hwthread-cpus"};
    if (options.reports_bindings) command += {"--report-bindings"};
    if (!options.tag.empty()) command += {"--tag-output"};
    if (options.merges_errors) command += {"--merge-stderr-to-stdout"};
    if (options.seconds != 0) command += {"--timeout", std::to_string(options.seconds)};
    for (const Program& program : options.programs) {
        if (&program != options.programs.data()) command += {":"};
        const HostList& hosts = program.hosts.empty() ? options.hosts : program.hosts;
        if (!hosts.empty()) command += {"--host", list_hosts(hosts, ":*")};
        if (const int pes = pes_of(program, options)) command += {"-n", std::to_string(pes)};
        for (const Arguments& variables :
             {settings_in_environment(), options.variables, program.variables}) {
            for (const std::string& variable : variables) command += {"-x", variable};
        }
        if (!program.directory.empty()) command += {"--wdir", program.directory};
        command += program.command;
    }
}

// Hydra passes the whole environment on, so a bare name needs nothing.
void add_assignments(Arguments& command, const char* option, const Arguments& variables) {
    for (const std::string& variable : variables) {
        if (const std::size_t equals = variable.find('='); equals != std::string::npos)
            command += {option, variable.substr(0, equals), variable.substr(equals + 1)};
    }
}

void add_for_hydra(Arguments& command, const RunOptions& options) {
    if (!options.hosts.empty()) command += {"-hosts", list_hosts(options.hosts, "")};
    if (options.pes_for_each != 0 && options.resource != "node") {
        throw UsageError(
            fmt::format("this job needs Hydra, which cannot count PEs for each {}; use -ppn",
                        options.resource));
    }
    if (options.pes_for_each != 0 || options.map_by == "node")
        command += {"-ppn", std::to_string(std::max(options.pes_for_each, 1))};
    if (!options.map_by.empty() && options.map_by != "node" && options.map_by != "slot")
        command += {"-map-by", options.map_by};
    if (options.cores_for_each_pe != 0 && options.bind_to != "none") {
        command += {"-bind-to", fmt::format("core:{}", options.cores_for_each_pe)};
    } else if (!options.bind_to.empty()) {
        command += {"-bind-to", options.bind_to};
    }
    if (std::string tag = options.tag; !tag.empty()) {
        if (const std::size_t stream = tag.find("<%s>"); stream != std::string::npos)
            tag.erase(stream, 4);
        command += {"-prepend-pattern", tag};
    }
    // It reads these two itself.
    if (options.seconds != 0)
        ::setenv("MPIEXEC_TIMEOUT", std::to_string(options.seconds).c_str(), 1);
    if (options.reports_bindings) ::setenv("HYDRA_TOPO_DEBUG", "1", 1);
    note_untranslated(options, options.merges_errors, "--merge-stderr-to-stdout", "Hydra");
    add_assignments(command, "-genv", options.variables);
    for (const Program& program : options.programs) {
        if (&program != options.programs.data()) command += {":"};
        if (!program.hosts.empty()) command += {"-host", list_hosts(program.hosts, "")};
        if (const int pes = pes_of(program, options)) command += {"-n", std::to_string(pes)};
        add_assignments(command, "-env", program.variables);
        if (!program.directory.empty()) command += {"-wdir", program.directory};
        command += program.command;
    }
}

void add_for_slurm(Arguments& command, const RunOptions& options, LauncherKind mpi) {
    if (options.programs.size() > 1)
        throw UsageError("this job needs srun, which takes one program; use its --multi-prog");
    const Program& program = options.programs[0];
    command += {mpi == hydra ? "--mpi=pmi2" : "--mpi=pmix"};
    if (const int pes = pes_of(program, options)) command += {fmt::format("--ntasks={}", pes)};
    if (options.pes_for_each != 0)
        command += {fmt::format("--ntasks-per-{}={}", options.resource, options.pes_for_each)};
    if (options.cores_for_each_pe != 0)
        command += {fmt::format("--cpus-per-task={}", options.cores_for_each_pe)};
    HostList nodes = options.hosts;
    for (Host& node : nodes) node.slots = 0;
    if (!nodes.empty()) command += {"--nodelist=" + list_hosts(nodes, "")};
    if (options.map_by == "node") command += {"--distribution=cyclic"};
    if (options.bind_to == "none") command += {"--cpu-bind=none"};
    if (options.bind_to == "core" || options.bind_to == "socket")
        command += {"--cpu-bind=" + options.bind_to + "s"};
    if (!options.tag.empty()) command += {"--label"};
    if (options.seconds != 0) command += {fmt::format("--time=0:{}", options.seconds)};
    if (!program.directory.empty()) command += {"--chdir=" + program.directory};
    note_untranslated(options, options.merges_errors, "--merge-stderr-to-stdout", "srun");
    command += {"env"};
    for (const Arguments& variables : {options.variables, program.variables}) {
        std::ranges::copy_if(variables, std::back_inserter(command), [](const std::string& each) {
            return each.find('=') != std::string::npos;
        });
    }
    command += program.command;
}

}  // namespace

Arguments command_for(LauncherKind kind, const std::string& launcher, const RunOptions& options,
                      LauncherKind mpi) {
    Arguments command{launcher};
    for (const ForeignOption& option : options.foreign) {
        if (option.owner == kind) command += option.words;
    }
    if (kind == open_mpi) add_for_open_mpi(command, options);
    if (kind == hydra) add_for_hydra(command, options);
    if (kind == slurm) add_for_slurm(command, options, mpi);
    return command;
}

}  // namespace farside::launcher
