#pragma once

#include "program.hpp"

namespace farside::sim {

// These start now, on that program's host, and pass by themselves.
// No operation may fail because of it.
void inflict_mild_fault(Cluster& cluster, Program& victim);
// Operations to and from the victim may.
void inflict_harsh_fault(Cluster& cluster, Program& victim);
// It dies, or stops for long.
void fail_process(Cluster& cluster, Program& victim);

}  // namespace farside::sim
