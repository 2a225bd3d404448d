#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace farside::bench {

struct Figure {
    std::string operation;
    std::size_t bytes;
    double value;
};

struct Table {
    std::string name;
    std::string unit;
    std::vector<Figure> figures;
};

// Collective, on two PEs or more. The figures are PE 0's.
std::vector<Table> measure();

}  // namespace farside::bench
