#include "farside/check/findings.hpp"

#include <fmt/format.h>

namespace farside::check {
namespace {

Json to_json(const Row& row) {
    const auto rate = [](double gigabits) { return gigabits == 0 ? Json() : Json(gigabits); };
    return {{"name", row.name},         {"path", row.path},       {"link", rate(row.link)},
            {"write", rate(row.write)}, {"read", rate(row.read)}, {"result", row.result}};
}

Json to_json(const Finding& finding) { return {{"kind", finding.kind}, {"text", finding.text}}; }

template <typename Item>
Json to_json(const std::vector<Item>& items) {
    Json list = Json::array();
    for (const Item& item : items) list.push_back(to_json(item));
    return list;
}

std::string text(const Json& value) { return value.get<std::string>(); }

void print_rows(const char* heading, const Json& rows) {
    const auto rate = [](const Json& value) {
        return value.is_null() ? "-" : fmt::format("{:.2f}", value.get<double>());
    };
    constexpr auto layout = "  {:<34}{:<18}{:>9}{:>9}{:>9}  {}\n";
    fmt::print(layout, heading, "by", "link", "write", "read", "result");
    for (const Json& row : rows) {
        fmt::print(layout, "  " + text(row["name"]), text(row["path"]), rate(row["link"]),
                   rate(row["write"]), rate(row["read"]), text(row["result"]));
    }
}

void print_findings(const std::vector<Json>& hosts, const char* field, const char* heading) {
    for (const Json& host : hosts) {
        for (const Json& finding : host[field]) {
            fmt::print("{}{}, {}: {}\n", std::exchange(heading, ""), text(host["host"]),
                       text(finding["kind"]), text(finding["text"]));
        }
    }
}

}  // namespace

Json to_json(const Findings& findings) {
    return {{"host", findings.host},
            {"to", findings.to},
            {"libfabric", findings.libfabric},
            {"lock_limit", findings.lock_limit},
            {"lanes", to_json(findings.lanes)},
            {"memory", to_json(findings.memory)},
            {"problems", to_json(findings.problems)},
            {"notes", to_json(findings.notes)}};
}

bool print_report(const std::vector<Json>& hosts, bool json) {
    const bool passed =
        std::ranges::all_of(hosts, [](const Json& host) { return host["problems"].empty(); });
    if (json) {
        const Json all{{"version", FARSIDE_VERSION}, {"passed", passed}, {"hosts", hosts}};
        fmt::print("{}\n", all.dump(2, ' ', false, Json::error_handler_t::replace));
        return passed;
    }
    fmt::print("Farside {} on {} hosts. Rates are in Gbit/s.\n", FARSIDE_VERSION, hosts.size());
    for (const Json& host : hosts) {
        fmt::print("\nFrom {} to {} (libfabric: {}; ulimit -l: {})\n", text(host["host"]),
                   text(host["to"]), text(host["libfabric"]), text(host["lock_limit"]));
        print_rows("Lanes", host["lanes"]);
        print_rows("Memory", host["memory"]);
    }
    print_findings(hosts, "notes", "\nNotes:\n");
    print_findings(hosts, "problems", "\nProblems:\n");
    if (passed) fmt::print("\nNo problem was found.\n");
    return passed;
}

}  // namespace farside::check
