#include "launcher/options/run_options.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <set>
#include <span>
#include <sstream>

#include "base/log.hpp"

namespace farside::launcher {
namespace {

Arguments split(const std::string& text, char separator) {
    Arguments parts;
    std::istringstream stream(text);
    for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
    return parts;
}

// The parts of a value such as "ppr:2:socket:PE=4", in lower case.
Arguments fields_of(std::string value) {
    std::ranges::transform(value, value.begin(),
                           [](unsigned char c) { return c == ',' ? ':' : std::tolower(c); });
    Arguments fields = split(value, ':');
    if (fields.empty()) fields.emplace_back();
    return fields;
}

std::string checked_place(const std::string& name, const Arguments& others) {
    Arguments known{"core", "hwthread", "socket",  "package",
                    "numa", "l1cache",  "l2cache", "l3cache"};
    known.insert(known.end(), others.begin(), others.end());
    if (std::ranges::count(known, name) != 0) return name == "package" ? "socket" : name;
    throw UsageError(fmt::format("{:?} is not one of {}", name, fmt::join(known, ", ")));
}

void set_mapping(RunOptions& options, const std::string& value) {
    const Arguments fields = fields_of(value);
    if (fields[0] == "ppr") {
        if (fields.size() < 3) throw UsageError("write ppr:NUMBER:node, or the like");
        options.pes_for_each = parse_count(fields[1]);
        options.resource = checked_place(fields[2], {"node"});
    } else if (!fields[0].empty()) {
        options.map_by = checked_place(fields[0] == "seq" ? "node" : fields[0], {"node", "slot"});
    }
    for (const std::string& field : fields) {
        if (field.starts_with("pe="))
            options.cores_for_each_pe = parse_count(field.substr(3), "cores");
        if (field == "nooversubscribe") options.oversubscribes = false;
        if (field == "hwtcpus") options.counts_hardware_threads = true;
    }
}

std::string checked_variable(const std::string& text) {
    if (text.empty() || text[0] == '=')
        throw UsageError(fmt::format("{:?} names no variable", text));
    return text;
}

// An option as it is typed, with what follows it.
class Use {
  public:
    Use(RunOptions& all, std::string option, std::optional<std::string> attached,
        Arguments::const_iterator& next, Arguments::const_iterator end)
        : options(all),
          option_(std::move(option)),
          attached_(std::move(attached)),
          next_(next),
          end_(end) {}

    RunOptions& options;
    Program& program() { return options.programs.back(); }

    // Before the first program, a host file is the whole job's.
    HostList& hosts() { return options.programs.size() == 1 ? options.hosts : program().hosts; }

    std::string value() {
        if (auto attached = std::exchange(attached_, std::nullopt)) return *attached;
        if (next_ == end_) throw UsageError("a value must follow");
        return *next_++;
    }
    // Hydra takes "NAME value", and "NAME=value" too.
    std::string assignment() {
        const std::string name = checked_variable(value());
        return name.find('=') != std::string::npos ? name : name + '=' + value();
    }
    void set_for_each(int pes, const char* resource) {
        options.pes_for_each = pes;
        options.resource = resource;
    }
    void pass_on(LauncherKind owner, int values) {
        Arguments words{option_};
        while (values-- != 0) words.push_back(value());
        options.foreign.push_back({owner, words});
    }
    void finish() const {
        if (attached_) throw UsageError("it takes no value");
    }

  private:
    std::string option_;
    std::optional<std::string> attached_;
    Arguments::const_iterator& next_;
    Arguments::const_iterator end_;
};

struct Option {
    const char* names;  // each may have one dash or two
    const char* values;
    const char* meaning;  // null if the help leaves it out
    std::function<void(Use&)> apply;
};

template <bool RunOptions::* flag>
void switch_on(Use& use) {
    use.options.*flag = true;
}

std::function<void(Use&)> owned_by(LauncherKind owner, int values) {
    return [=](Use& use) { use.pass_on(owner, values); };
}

constexpr const char* open_mpi_tag = "[1,%r]<%s>:";

const std::vector<Option>& table() {
    using enum LauncherKind;
    static const std::vector<Option> options{
        {"n np c", "N", "The number of PEs. By default, one for each slot or core",
         [](Use& use) { use.program().pes = parse_count(use.value()); }},
        {"host H", "HOST[:SLOTS],...", "The hosts",
         [](Use& use) { append(use.program().hosts, parse_host_list(use.value())); }},
        {"hosts", "", nullptr, [](Use& use) { use.options.hosts = parse_host_list(use.value()); }},
        {"hostfile machinefile default-hostfile", "FILE",
         "A file with a host on each line; also -f",
         [](Use& use) { use.hosts() = read_host_file(use.value(), 0); }},
        {"f", "", nullptr, [](Use& use) { use.options.hosts = read_host_file(use.value(), 1); }},
        {"ppn perhost", "", nullptr,
         [](Use& use) {
             use.set_for_each(parse_count(use.value()), "node");
             use.options.wraps_round = true;
         }},
        {"N npernode", "N", "The number of PEs on each host; also -ppn",
         [](Use& use) { use.set_for_each(parse_count(use.value()), "node"); }},
        {"pernode", "", nullptr, [](Use& use) { use.set_for_each(1, "node"); }},
        {"npersocket", "", nullptr,
         [](Use& use) { use.set_for_each(parse_count(use.value()), "socket"); }},
        {"map-by", "POLICY", "Such as core, socket, node or ppr:2:socket:PE=4",
         [](Use& use) { set_mapping(use.options, use.value()); }},
        {"bynode rr", "", nullptr, [](Use& use) { use.options.map_by = "node"; }},
        {"bysocket", "", nullptr, [](Use& use) { use.options.map_by = "socket"; }},
        {"bycore byslot", "", nullptr, [](Use& use) { use.options.map_by = "slot"; }},
        {"cpus-per-proc cpus-per-rank", "", nullptr,
         [](Use& use) { use.options.cores_for_each_pe = parse_count(use.value(), "cores"); }},
        {"use-hwthread-cpus", "", nullptr, switch_on<&RunOptions::counts_hardware_threads>},
        {"bind-to", "WHAT", "core (the default), hwthread, l3cache, numa, socket or none",
         [](Use& use) {
             const std::string value = use.value();
             const Arguments fields = fields_of(value);
             if (fields[0] == "user") {
                 use.options.foreign.push_back({hydra, {"-bind-to", value}});
                 return;
             }
             use.options.bind_to = checked_place(fields[0], {"none"});
             for (const std::string& field : std::span(fields).subspan(1)) {
                 if (std::isdigit(field[0]) == 0) {
                     use.options.bind_qualifiers += ':' + field;
                 } else if (fields[0] == "core") {
                     use.options.cores_for_each_pe = parse_count(field, "cores");
                 }
             }
         }},
        {"bind-to-core", "", nullptr, [](Use& use) { use.options.bind_to = "core"; }},
        {"bind-to-socket", "", nullptr, [](Use& use) { use.options.bind_to = "socket"; }},
        {"bind-to-none", "", nullptr, [](Use& use) { use.options.bind_to = "none"; }},
        {"report-bindings display-map print-rank-map", "", "Print each PE's hardware threads",
         switch_on<&RunOptions::reports_bindings>},
        {"x", "NAME[=value]", "Set a variable; also -genv NAME value, and -env for one program",
         [](Use& use) {
             (use.options.programs.size() == 1 ? use.options.variables : use.program().variables)
                 .push_back(checked_variable(use.value()));
         }},
        {"genv", "", nullptr, [](Use& use) { use.options.variables.push_back(use.assignment()); }},
        {"env", "", nullptr, [](Use& use) { use.program().variables.push_back(use.assignment()); }},
        {"genvlist envlist", "", nullptr,
         [](Use& use) {
             for (const std::string& name : split(use.value(), ','))
                 use.options.variables.push_back(checked_variable(name));
         }},
        {"wdir wd", "FOLDER", "The program's working directory",
         [](Use& use) { use.program().directory = use.value(); }},
        {"tag-output", "", "Start each line with its PE; also -l",
         [](Use& use) { use.options.tag = open_mpi_tag; }},
        {"l prepend-rank", "", nullptr, [](Use& use) { use.options.tag = "[%r] "; }},
        {"prepend-pattern", "", nullptr, [](Use& use) { use.options.tag = use.value(); }},
        {"output", "", nullptr,
         [](Use& use) {
             const std::string value = use.value();
             if (std::ranges::count(fields_of(value), "tag") != 0) use.options.tag = open_mpi_tag;
             if (fields_of(value) != Arguments{"tag"})
                 use.options.foreign.push_back({open_mpi, {"--output", value}});
         }},
        {"stdin", "", nullptr,
         [](Use& use) {
             const std::string value = use.value();
             if (value == "none") use.options.has_input = false;
             if (value != "none" && value != "0")
                 use.options.foreign.push_back({open_mpi, {"--stdin", value}});
         }},
        {"nooversubscribe no-oversubscribe", "", nullptr,
         [](Use& use) { use.options.oversubscribes = false; }},
        {"app configfile", "", nullptr,
         [](Use& /*use*/) {
             throw UsageError(
                 "a file of programs is not read; name them on the command line, with colons "
                 "between");
         }},
        {"merge-stderr-to-stdout", "", nullptr, switch_on<&RunOptions::merges_errors>},
        {"timeout", "SECONDS", "End the job after that time",
         [](Use& use) { use.options.seconds = parse_count(use.value(), "seconds", 0); }},
        {"show showme dry-run", "", "Print the command that would start the job, and run nothing",
         switch_on<&RunOptions::shows>},
        {"q quiet", "", "Print no notes about options that are ignored",
         switch_on<&RunOptions::quiet>},
        {"h help", "", "Print this", switch_on<&RunOptions::wants_help>},
        {"V version", "", "Print the version", switch_on<&RunOptions::wants_version>},

        // They ask for what happens anyway.
        {"oversubscribe genvall envall", "", nullptr, [](Use& /*use*/) {}},
        {"allow-run-as-root noprefix timestamp-output display-allocation nolocal "
         "enable-recovery verbose v",
         "", nullptr, owned_by(open_mpi, 0)},
        {"rank-by rankfile rf cpu-set cpu-list prefix path tmpdir output-filename display tune am",
         "", nullptr, owned_by(open_mpi, 1)},
        {"mca gmca omca prtemca pmixmca", "", nullptr, owned_by(open_mpi, 2)},
        {"genvnone envnone print-all-exitcodes disable-auto-cleanup enable-x disable-x", "",
         nullptr, owned_by(hydra, 0)},
        {"launcher launcher-exec bootstrap bootstrap-exec rmk iface membind outfile-pattern "
         "errfile-pattern",
         "", nullptr, owned_by(hydra, 1)},
    };
    return options;
}

const Option* find_option(const std::string& typed) {
    const std::string name = typed.substr(typed.starts_with("--") ? 2 : 1);
    const auto found = std::ranges::find_if(table(), [&](const Option& option) {
        return std::ranges::count(split(option.names, ' '), name) != 0;
    });
    return found == table().end() ? nullptr : &*found;
}

void take_option(RunOptions& options, const std::string& command, Arguments::const_iterator& next,
                 Arguments::const_iterator end) {
    const std::string& word = *next++;
    const std::size_t equals = word.find('=');
    std::string typed = word.substr(0, equals);
    std::optional<std::string> attached;
    if (equals != std::string::npos) attached = word.substr(equals + 1);
    // -n4 and -xNAME=value
    if (find_option(typed) == nullptr && word.size() > 2 &&
        (word[1] == 'x' || (word[1] == 'n' && std::isdigit(word[2]) != 0))) {
        typed = word.substr(0, 2);
        attached = word.substr(2);
    }
    const Option* const option = find_option(typed);
    if (option == nullptr)
        throw UsageError(fmt::format("{:?} is not an option; see `{} --help`", typed, command));
    try {
        Use use(options, typed, attached, next, end);
        option->apply(use);
        use.finish();
    } catch (const UsageError& error) {
        throw UsageError(fmt::format("{}: {}", typed, error.what()));
    }
}

}  // namespace

RunOptions RunOptions::parse(const std::string& name, const Arguments& arguments) {
    RunOptions options;
    for (auto next = arguments.begin();; ++next) {
        options.programs.emplace_back();
        while (next != arguments.end() && next->starts_with('-') && *next != "--")
            take_option(options, name, next, arguments.end());
        if (options.wants_help || options.wants_version) return options;
        // After "--", a colon is an argument like any other.
        const bool to_the_end = next != arguments.end() && *next == "--";
        const auto end = to_the_end ? arguments.end() : std::find(next, arguments.end(), ":");
        options.programs.back().command.assign(to_the_end ? next + 1 : next, end);
        if (options.programs.back().command.empty())
            throw UsageError(fmt::format("no program to run; try `{} -n 4 ./a.out`", name));
        if ((next = end) == arguments.end()) break;
    }
    if (options.programs.size() == 1 && !options.programs[0].hosts.empty())
        options.hosts = std::exchange(options.programs[0].hosts, {});
    for (Program& program : options.programs) {
        if (program.pes == 0 && options.programs.size() > 1) program.pes = 1;
    }
    return options;
}

std::string RunOptions::help(const std::string& name) {
    std::string text = fmt::format(
        "Runs an OpenSHMEM program.\nUsage: {} [OPTIONS] PROGRAM [ARGUMENTS] [: [OPTIONS] PROGRAM "
        "[ARGUMENTS]]...\n\nOptions, with one dash or two:\n",
        name);
    for (const Option& option : table()) {
        if (option.meaning == nullptr) continue;
        text += fmt::format("  -{} {}\n      {}\n", fmt::join(split(option.names, ' '), ", -"),
                            option.values, option.meaning);
    }
    return text +
           "\nA job on other hosts, or one that uses MPI, is handed to mpirun, mpiexec or srun.\n"
           "Their own options, such as --mca and -iface, are passed on.\n";
}

void RunOptions::note_ignored(LauncherKind launcher) const {
    std::set<std::string> noted{"allow-run-as-root"};  // every other launcher allows that anyway
    for (const auto& [owner, words] : foreign) {
        if (owner == launcher || quiet ||
            !noted.insert(words[0].substr(words[0].find_first_not_of('-'))).second)
            continue;
        log("note: {} is ignored, since it is an option of {}, which this job does not use",
            words[0], owner == LauncherKind::open_mpi ? "Open MPI's mpirun" : "Hydra's mpiexec");
    }
}

}  // namespace farside::launcher
