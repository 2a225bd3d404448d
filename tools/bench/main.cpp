// The OpenSHMEM program that `farside bench` launches, with the argument "tables" or "json".

#include <fmt/core.h>
#include <shmem.h>

#include <nlohmann/json.hpp>
#include <string_view>

#include "base/bytes.hpp"
#include "base/log.hpp"
#include "bench/measure.hpp"

namespace {

using farside::bench::Figure;
using farside::bench::Table;

void print_tables(const std::vector<Table>& tables) {
    fmt::print("Farside {} on {} PEs\n", FARSIDE_VERSION, shmem_n_pes());
    for (const Table& table : tables) {
        fmt::print("\n{:<28}{:>10}{:>12}\n", table.name, "size", table.unit);
        for (const Figure& figure : table.figures) {
            fmt::print("  {:<26}{:>10}{:>12.2f}\n", figure.operation,
                       figure.bytes == 0 ? "" : farside::format_bytes(figure.bytes), figure.value);
        }
    }
}

void print_json(const std::vector<Table>& tables) {
    nlohmann::ordered_json report{{"version", FARSIDE_VERSION}, {"pes", shmem_n_pes()}};
    for (const Table& table : tables) {
        for (const Figure& figure : table.figures) {
            report[table.name].push_back({{"operation", figure.operation},
                                          {"bytes", figure.bytes},
                                          {"value", figure.value},
                                          {"unit", table.unit}});
        }
    }
    fmt::print("{}\n", report.dump(2));
}

}  // namespace

int main(int argc, char** argv) {
    shmem_init();
    try {
        const std::vector<Table> tables = farside::bench::measure();
        const bool json = argc > 1 && std::string_view(argv[1]) == "json";
        if (shmem_my_pe() == 0) (json ? print_json : print_tables)(tables);
    } catch (const std::exception& error) {
        if (shmem_my_pe() == 0) farside::log_line(error.what());
        return EXIT_FAILURE;
    }
    shmem_finalize();
}
