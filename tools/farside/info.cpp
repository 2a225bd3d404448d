#include "farside/info.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/bytes.hpp"
#include "base/log.hpp"
#include "memory/distances.hpp"
#include "os/limits.hpp"
#include "transport/rails.hpp"

namespace farside::tools {
namespace {

using Json = nlohmann::ordered_json;

Json describe(const RailInfo& rail, Distance distance) {
    Json features = Json::array();
    if (rail.pins) features.push_back("rdma");
    if (rail.needs_descriptors) features.push_back("registers-local-buffers");
    if (rail.takes_cuda) features.push_back("cuda");
    if (rail.takes_dma_buf) features.push_back("dma-buf");
    if (rail.lends_queues) features.push_back("gda");
    return {{"name", rail.address.name},
            {"family", rail.address.family},
            {"ip", rail.address.ip.text()},
            {"pci", rail.pci_address},
            {"latency_ns", distance.latency_ns},
            {"megabytes_per_second", distance.megabytes_per_second},
            {"max_message", rail.address.max_message},
            {"max_transfer", rail.max_transfer},
            {"queue_depth", rail.queue_depth},
            {"features", features}};
}

Json report(const Rails& rails) {
    const std::size_t pin_limit = os::pinned_memory_limit();
    Json all{{"version", FARSIDE_VERSION},
             {"libfabric", rails.libfabric},
             {"providers", rails.providers},
             {"rails", Json::array()},
             {"not_chosen", Json::array()},
             {"pinned_memory_limit", pin_limit == SIZE_MAX ? Json() : Json(pin_limit)},
             {"settings", Json::object()},
             {"error", rails.failure.ok() ? Json() : Json(rails.failure.message)}};
    const std::string_view objection = objection_to_gda(rails.open);
    all["no_gda_because"] = objection.empty() ? Json() : Json(objection);
    const Distances distances(rails.open);
    for (std::size_t i = 0; i < rails.open.size(); ++i) {
        all["rails"].push_back(describe(rails.open[i]->info(), distances.from_home()[i]));
    }
    for (const Candidate& each : rails.candidates) {
        if (each.objection.empty()) continue;
        all["not_chosen"].push_back({{"name", each.name},
                                     {"provider", each.provider},
                                     {"detail", each.detail},
                                     {"reason", each.objection}});
    }
    for (const auto& [name, value] : Settings::given(environ)) all["settings"][name] = value;
    return all;
}

void print_text(const Json& all) {
    const auto text = [](const Json& value) { return value.get<std::string>(); };
    const auto number = [](const Json& value) { return value.get<std::size_t>(); };
    const auto list = [](const Json& value) {
        return fmt::format("{}", fmt::join(value.get<std::vector<std::string>>(), ", "));
    };
    const Json& pin_limit = all["pinned_memory_limit"];
    fmt::print("Farside {}\nlibfabric: {}\nProviders: {}\nPinned memory (ulimit -l): {}\n",
               text(all["version"]), text(all["libfabric"]), list(all["providers"]),
               pin_limit.is_null() ? "unlimited" : format_bytes(number(pin_limit)));

    fmt::print("\nRails, with estimated distances from this thread's memory:\n");
    for (const Json& rail : all["rails"]) {
        fmt::print("  {} ({})", text(rail["name"]), text(rail["family"]));
        for (const char* field : {"ip", "pci"}) {
            if (!text(rail[field]).empty()) fmt::print(" {}", text(rail[field]));
        }
        const std::size_t transfer = number(rail["max_transfer"]);
        fmt::print("\n    {} ns, {} MB/s; messages to {}, {}, {} at once{}{}\n",
                   number(rail["latency_ns"]), number(rail["megabytes_per_second"]),
                   format_bytes(number(rail["max_message"])),
                   transfer == 0 ? "large transfers in messages"
                                 : "transfers to " + format_bytes(transfer),
                   number(rail["queue_depth"]), rail["features"].empty() ? "" : "; ",
                   list(rail["features"]));
    }
    if (!all["not_chosen"].empty()) fmt::print("\nNot chosen:\n");
    for (const Json& each : all["not_chosen"]) {
        fmt::print("  {} ({}, {}): {}\n", text(each["name"]), text(each["provider"]),
                   text(each["detail"]), text(each["reason"]));
    }
    const Json& no_gda = all["no_gda_because"];
    fmt::print("\nNVSHMEM's direct path (FARSIDE_GDA): {}\n",
               no_gda.is_null() ? "these rails allow it, and a job warns if its GPUs do not"
                                : text(no_gda));
    fmt::print("\nSettings:{}\n", all["settings"].empty() ? " all are at their defaults" : "");
    for (const auto& [name, value] : all["settings"].items()) {
        fmt::print("  {}={:?}\n", name, text(value));
    }
}

}  // namespace

int print_info(bool json) {
    const Settings settings = Settings::read(environ);
    for (const std::string& warning : settings.warnings) log("warning: {}", warning);
    const Rails rails = Rails::discover(settings);
    if (json) {
        fmt::print("{}\n", report(rails).dump(2, ' ', false, Json::error_handler_t::replace));
    } else {
        print_text(report(rails));
    }
    if (rails.failure.ok()) return EXIT_SUCCESS;
    std::fflush(stdout);
    log_line(rails.failure.message);
    return EXIT_FAILURE;
}

}  // namespace farside::tools
