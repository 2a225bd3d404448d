#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/reduce_kernels.hpp"
#include "job/collectives/team.hpp"

// Members are combined in the order of their ranks, or across hosts in an order that their places
// fix. So floating-point results have the same bits on every PE and in every run. `dest` may be
// `source`.
namespace farside::job {

void reduce(Team& team, void* dest, const void* source, std::size_t count,
            cpu::ReduceKernel kernel);

enum class Scan : std::uint8_t { inclusive, exclusive };

// An exclusive scan gives rank 0 zeroes.
void scan(Team& team, void* dest, const void* source, std::size_t count, cpu::ReduceKernel kernel,
          Scan kind);

}  // namespace farside::job
