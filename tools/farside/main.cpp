// The `farside` command. Called as `oshrun`, it is `farside run`.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/log.hpp"
#include "farside/check/check.hpp"
#include "farside/info.hpp"
#include "farside/key.hpp"
#include "farside/launch.hpp"
#include "farside/pe_process.hpp"
#include "farside/status.hpp"

namespace {

using farside::launcher::LaunchOptions;
using Arguments = std::vector<std::string>;

constexpr int bad_usage = 2;
constexpr int most_pes = 1 << 20;

// Takes the command and its arguments off the end, so that the parser never sees them. Also
// respells -np, which to the parser would be -n with the value "p".
Arguments split_off_command(Arguments& arguments) {
    auto next = arguments.begin();
    while (next != arguments.end() && next->starts_with('-') && *next != "--") {
        if (*next == "-np") *next = "-n";
        const bool takes_value =
            *next == "-n" || *next == "--np" || *next == "-x" || *next == "--bind-to";
        if (++next != arguments.end() && takes_value) ++next;
    }
    Arguments command(next != arguments.end() && *next == "--" ? next + 1 : next, arguments.end());
    arguments.erase(next, arguments.end());
    return command;
}

// Returns an exit status if there is nothing more to do.
std::optional<int> parse(CLI::App& app, Arguments arguments) {
    app.set_version_flag("-V,--version", "Farside " FARSIDE_VERSION);
    std::ranges::reverse(arguments);
    try {
        app.parse(arguments);
    } catch (const CLI::Success& request) {
        return app.exit(request);
    } catch (const CLI::ParseError& error) {
        farside::log("{}; see `{} --help`", error.what(), app.get_name());
        return bad_usage;
    }
    return std::nullopt;
}

CLI::Validator pe_count(int least) {
    const auto check = [least](const std::string& text) {
        const bool digits = !text.empty() && text.size() < 9 && text[0] != '0' &&
                            text.find_first_not_of("0123456789") == std::string::npos;
        if (digits && std::stoi(text) >= least && std::stoi(text) <= most_pes) return std::string();
        return fmt::format("{:?} is not a number of PEs from {} to {}", text, least, most_pes);
    };
    return {check, ""};
}

int run(const std::string& name, Arguments arguments) {
    LaunchOptions options;
    options.command = split_off_command(arguments);
    std::string binding = "core";
    CLI::App app("Runs an OpenSHMEM program on this machine.", name);
    app.footer("The program and its arguments follow the options: " + name + " -n 4 ./a.out input");
    app.add_option("-n,--np", options.pes,
                   "The number of PEs; also -np. By default, one on each core")
        ->check(pe_count(1));
    app.add_option("-x", options.variables, "Set an environment variable for the PEs")
        ->type_name("NAME[=value]")
        ->allow_extra_args(false)
        ->check([](const std::string& text) {
            const bool named = !text.empty() && text[0] != '=';
            return named ? "" : fmt::format("{:?} names no variable", text);
        });
    app.add_option("--bind-to", binding,
                   "Give each PE its share of the cores, or leave them unbound")
        ->check(CLI::IsMember({"core", "none"}));
    if (const std::optional<int> status = parse(app, std::move(arguments))) return *status;
    if (options.command.empty()) {
        farside::log("no program to run; try `{} -n 4 ./a.out`", name);
        return bad_usage;
    }
    options.bind = binding == "core";
    return launch(options);
}

int bench(Arguments arguments) {
    LaunchOptions options;
    options.pes = 2;
    bool json = false;
    CLI::App app("Measures latency, rate and bandwidth on this machine.", "farside bench");
    app.add_option("-n", options.pes, "The number of PEs, 2 by default")->check(pe_count(2));
    app.add_flag("--json", json, "Print JSON instead of tables");
    if (const std::optional<int> status = parse(app, std::move(arguments))) return *status;

    const auto prefix = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
    options.command = {prefix / "lib/farside/bench", json ? "json" : "tables"};
    return launch(options);
}

int check(Arguments arguments) {
    bool json = false;
    CLI::App app("Tests the network between hosts, and names what is wrong.", "farside check");
    app.footer("Start it on two or more hosts: srun -N 2 --mpi=pmix farside check");
    app.add_flag("--json", json, "Print JSON instead of tables");
    if (const std::optional<int> status = parse(app, std::move(arguments))) return *status;
    return farside::check::run(json);
}

int info(Arguments arguments) {
    bool json = false;
    CLI::App app("Shows the rails that Farside would use here, and why not the others.",
                 "farside info");
    app.add_flag("--json", json, "Print JSON");
    if (const std::optional<int> status = parse(app, std::move(arguments))) return *status;
    return farside::tools::print_info(json);
}

int key(Arguments arguments) {
    std::string file;
    CLI::App app("Prints a packed key or address readably.", "farside key");
    app.add_option("file", file, "Holds its bytes, raw or in hexadecimal; - is standard input")
        ->required();
    if (const std::optional<int> status = parse(app, std::move(arguments))) return *status;
    farside::tools::print_key(file);
    return EXIT_SUCCESS;
}

int status(Arguments arguments) {
    std::optional<pid_t> process;
    CLI::App app("Shows what each PE of a running job is waiting for.", "farside status");
    app.add_option("process", process, "A PE's or its launcher's; by default, all your jobs here")
        ->check(CLI::PositiveNumber);
    if (const std::optional<int> early = parse(app, std::move(arguments))) return *early;
    farside::tools::print_status(process);
    return EXIT_SUCCESS;
}

int dispatch(const std::filesystem::path& invoked_as, Arguments arguments) {
    // Beside Open MPI's it is oshrun.farside.
    if (invoked_as.stem() == "oshrun") return run("oshrun", std::move(arguments));
    const std::string command = arguments.empty() ? "" : arguments.front();
    if (command == "run") return run("farside run", {arguments.begin() + 1, arguments.end()});
    if (command == "bench") return bench({arguments.begin() + 1, arguments.end()});
    if (command == "check") return check({arguments.begin() + 1, arguments.end()});
    if (command == "info") return info({arguments.begin() + 1, arguments.end()});
    if (command == "key") return key({arguments.begin() + 1, arguments.end()});
    if (command == "status") return status({arguments.begin() + 1, arguments.end()});

    CLI::App app("One-sided communication.", "farside");
    app.add_subcommand("run", "Run an OpenSHMEM program, as oshrun does");
    app.add_subcommand("status", "Show what each PE of a running job is waiting for");
    app.add_subcommand("bench", "Measure latency, rate and bandwidth");
    app.add_subcommand("check", "Test the network between hosts");
    app.add_subcommand("info", "Show the providers, rails and settings");
    app.add_subcommand("key", "Print a packed key or address");
    if (const std::optional<int> status = parse(app, std::move(arguments))) return *status;
    farside::log("no command; use `farside run`, `status`, `bench`, `check`, `info` or `key`");
    return bad_usage;
}

}  // namespace

int main(int argc, char** argv) {
    try {
        return argc < 1 ? bad_usage : dispatch(argv[0], {argv + 1, argv + argc});
    } catch (const farside::launcher::StartError& error) {
        farside::log_line(error.what());
        return error.status;
    } catch (const std::exception& error) {
        farside::log_line(error.what());
        return EXIT_FAILURE;
    }
}
