#pragma once

#include <nlohmann/json.hpp>
#include <set>

#include "job/shell.hpp"

// The kinds of problem that `farside check --json` has found on any host.
inline std::set<std::string> problems_in(const Outcome& outcome) {
    const auto report = nlohmann::json::parse(outcome.out, nullptr, false);
    if (!report.contains("hosts")) return {"no report"};
    std::set<std::string> kinds;
    for (const nlohmann::json& host : report["hosts"]) {
        for (const nlohmann::json& problem : host["problems"]) kinds.insert(problem["kind"]);
    }
    EXPECT_EQ(report["passed"], kinds.empty());
    EXPECT_EQ(outcome.status == 0, kinds.empty()) << outcome;
    return kinds;
}
