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
#include "farside/status.hpp"
#include "launcher/launch.hpp"
#include "launcher/options/hand_off.hpp"
#include "launcher/pe_process.hpp"

namespace {

using farside::launcher::Arguments;
using farside::launcher::run;

constexpr int bad_usage = 2;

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

int bench(Arguments arguments) {
    std::string pes = "2";
    bool json = false;
    CLI::App app("Measures latency, rate and bandwidth on this machine.", "farside bench");
    app.add_option("-n", pes, "The number of PEs, 2 by default");
    app.add_flag("--json", json, "Print JSON instead of tables");
    if (const std::optional<int> status = parse(app, std::move(arguments))) return *status;

    const auto prefix = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
    farside::launcher::RunOptions options;
    options.programs = {{.pes = farside::launcher::parse_count(pes, "PEs", 2),
                         .command = {prefix / "lib/farside/bench", json ? "json" : "tables"}}};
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
    if (invoked_as.stem() == "oshrun") return run("oshrun", arguments);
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
    } catch (const farside::launcher::UsageError& error) {
        farside::log_line(error.what());
        return bad_usage;
    } catch (const std::exception& error) {
        farside::log_line(error.what());
        return EXIT_FAILURE;
    }
}
