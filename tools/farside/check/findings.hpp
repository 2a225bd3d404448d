#pragma once

#include <string>
#include <vector>

#include "farside/check/json.hpp"

namespace farside::check {

// A lane, all lanes at once, or a kind of memory. Rates are in Gbit/s, and 0 where there is none.
struct Row {
    std::string name;
    std::string path;  // how it travels
    double link = 0;
    double write = 0;
    double read = 0;
    std::string result = "ok";  // or the kind of its problem
};

struct Finding {
    std::string kind;
    std::string text;  // the cause and the remedy
};

// What one host has found, about itself and the way to the next.
struct Findings {
    std::string host;
    std::string to;
    std::string libfabric;
    std::string lock_limit;
    std::vector<Row> lanes;
    std::vector<Row> memory;
    std::vector<Finding> problems;
    std::vector<Finding> notes;  // they do not fail the check
};

Json to_json(const Findings& findings);
// Takes those of all hosts. Returns whether there is no problem.
bool print_report(const std::vector<Json>& hosts, bool json);

}  // namespace farside::check
