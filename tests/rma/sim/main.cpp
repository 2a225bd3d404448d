// Runs the real engine under a simulated clock and network. docs/development.md tells how to use
// it.

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "base/log.hpp"
#include "scenarios.hpp"

namespace farside::sim {
namespace {

struct Request {
    std::string scenario = "chaos";
    std::uint64_t first = 0;
    std::uint64_t count = 1;
    int verbosity = 0;
};

// Every so many seeds are run twice, which must give the same history.
constexpr std::uint64_t between_replays = 16;

// For a failure that cannot be caught.
std::string replay_command;

void report(std::string_view failure) {
    fmt::print("FAILED: {}\nreplay it with: {}\n", failure, replay_command);
    std::fflush(stdout);
}

void report_crashes() {
    std::set_terminate([] {
        try {
            if (std::current_exception()) throw;
        } catch (const std::exception& error) {
            report(error.what());
        }
        std::_Exit(EXIT_FAILURE);
    });
    for (const int number : {SIGSEGV, SIGABRT, SIGALRM}) {
        // NOLINTNEXTLINE(*-signal-handler): the process ends here anyway
        std::signal(number, [](int caught) {
            report(caught == SIGALRM ? "the engine is in an endless loop" : "a crash");
            std::_Exit(EXIT_FAILURE);
        });
    }
}

int run(const Request& request) {
    report_crashes();
    if (request.verbosity == 0) redirect_log([](std::string_view /*warning*/) {});
    const auto* const scenario = std::ranges::find(scenarios, request.scenario, &Scenario::name);
    Summary total;
    for (std::uint64_t seed = request.first; seed < request.first + request.count; ++seed) {
        replay_command = fmt::format("./dev simulate --scenario {} --first {} --count 1 -v",
                                     scenario->name, seed);
        ::alarm(280);
        try {
            World world(seed, request.verbosity);
            const Summary summary = scenario->run(world);
            total = {total.succeeded + summary.succeeded, total.failed + summary.failed,
                     total.in_doubt + summary.in_doubt};
            if (seed % between_replays != 0 || request.verbosity != 0) continue;
            World again(seed, 0);
            scenario->run(again);
            if (again.digest() != world.digest()) throw Violation("a second run went another way");
        } catch (const std::exception& error) {
            report(error.what());
            return EXIT_FAILURE;
        }
    }
    fmt::print(
        "{}: {} seeds from {} pass; {} operations ended well and {} failed, {} of those in doubt\n",
        scenario->name, request.count, request.first, total.succeeded, total.failed,
        total.in_doubt);
    return EXIT_SUCCESS;
}

}  // namespace
}  // namespace farside::sim

int main(int argc, char** argv) {  // NOLINT(*-exception-escape)
    farside::sim::Request request;
    std::vector<std::string> names;
    names.reserve(farside::sim::scenarios.size());
    for (const auto& scenario : farside::sim::scenarios) names.emplace_back(scenario.name);
    CLI::App app("Runs the engine under a simulated clock and network.", "simulate");
    app.add_option("--scenario", request.scenario)
        ->check(CLI::IsMember(names))
        ->capture_default_str();
    app.add_option("--first", request.first, "The first seed")->capture_default_str();
    app.add_option("--count", request.count = 1000, "How many seeds")->capture_default_str();
    app.add_flag("-v", request.verbosity, "Tell what happens; twice, show every packet too");
    CLI11_PARSE(app, argc, argv);
    return farside::sim::run(request);
}
