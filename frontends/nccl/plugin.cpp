#include "nccl/plugin.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "base/log.hpp"
#include "nccl/protocols.hpp"
#include "nccl/topology.hpp"

namespace farside::nccl {
namespace {

constinit std::atomic<abi::Logger> nccl_logger = nullptr;
constinit std::atomic<Plugin*> instance = nullptr;
constinit pid_t owner = 0;
constinit std::mutex starting;
constinit std::size_t starts = 0;

void tell(abi::Level level, std::string_view text) {
    const abi::Logger logger = nccl_logger;
    if (logger == nullptr) return;
    logger(level, level == abi::Level::warning ? abi::all_subsystems : abi::init_and_net, "farside",
           0, "NET/Farside: %.*s", static_cast<int>(text.size()), text.data());
}

void pass_on(std::string_view line) {
    constexpr std::string_view prefix = "warning: ";
    const bool warns = line.starts_with(prefix);
    tell(warns ? abi::Level::warning : abi::Level::info, line.substr(warns ? prefix.size() : 0));
}

// Many programs exit without destroying their communicators. NCCL's logger may be gone by now.
void close_at_exit() {
    Plugin* const plugin = instance;
    if (plugin == nullptr || owner != ::getpid()) return;
    redirect_log(nullptr);
    plugin->network.close();
}

Plugin* open_plugin() {
    const Settings settings = Settings::read(environ);
    for (const std::string& warning : settings.warnings) log("warning: {}", warning);
    auto plugin = std::make_unique<Plugin>(settings);
    const Devices& devices = plugin->network.devices();
    std::vector<std::vector<std::filesystem::path>> nics;
    for (int index = 0; index < devices.count(); ++index) {
        const Device& device = devices.at(index);
        nics.push_back(device.pci_paths);
        log("version {}, device {}: {} of {}, {} Mbit/s, {} memory", FARSIDE_VERSION, index,
            device.name, plugin->network.engine().rails()[0]->info().address.family,
            device.megabits_per_second, device.pointers == abi::host ? "host" : "host and GPU");
    }
    offer_topology(describe_topology(nics));
    avoid_ll128();
    owner = ::getpid();
    // A destructor would come after libfabric's if an MPI had loaded that first.
    std::atexit(close_at_exit);
    return plugin.release();
}

abi::Result result_for(Fault fault) {
    switch (fault) {
        case Fault::unreachable:
        case Fault::revoked:
        case Fault::timed_out:
            return abi::Result::remote_error;
        case Fault::out_of_range:
        case Fault::malformed:
        case Fault::newer_version:
            return abi::Result::invalid_usage;
        case Fault::invalid_argument:
            return abi::Result::invalid_argument;
        default:
            return abi::Result::system_error;
    }
}

}  // namespace

Plugin& Plugin::start(abi::Logger logger, bool counted) {
    const std::scoped_lock lock(starting);
    nccl_logger = logger;
    redirect_log(pass_on);
    if (instance == nullptr) instance = open_plugin();
    if (starts == 0) get().network.devices().unlist_fused();
    if (counted) ++starts;
    return get();
}

void Plugin::finish() {
    const std::scoped_lock lock(starting);
    if (starts == 0) return;
    if (--starts == 0) get().dialler.hang_up();
}

Plugin& Plugin::get() {
    Plugin* const plugin = instance;
    if (plugin == nullptr) throw Error("the plugin has not been initialised; call init first");
    return *plugin;
}

abi::Result report(std::string_view routine) noexcept {
    // On the stack, since the trouble may be a lack of memory.
    const auto warn = [&](const char* cause) {
        std::array<char, 1024> line{};
        std::snprintf(line.data(), line.size(), "%.*s: %s", static_cast<int>(routine.size()),
                      routine.data(), cause);
        tell(abi::Level::warning, line.data());
    };
    try {
        throw;
    } catch (const Error& error) {
        warn(error.what());
        return result_for(error.fault());
    } catch (const std::exception& error) {
        warn(error.what());
        return abi::Result::system_error;
    }
}

}  // namespace farside::nccl
