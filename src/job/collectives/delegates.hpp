#pragma once

#include <cstddef>
#include <functional>
#include <optional>

#include "cpu/reduce_kernels.hpp"
#include "job/collectives/team.hpp"

namespace farside::job {

// Moves large data between one delegate from each of a team's hosts, in logarithmic steps for any
// number of hosts, with no byte sent twice to the same one.
//
// Each delegate has a buffer, which is cut into a block for each host. It only ever reads the
// others' buffers, once a message has said where they are, so they must stay until the next sync.
class Delegates {
  public:
    using VisitRange = std::function<void(std::size_t offset, std::size_t bytes)>;
    // Visits the parts of a buffer that make up one block.
    using Blocks = std::function<void(int block, const VisitRange& visit)>;

    // The delegates are the leaders, and block 0 is host 0's. A `root_pe` takes its leader's place,
    // and has block 0 instead.
    Delegates(Team& team, SymmetricAddress buffer, Blocks blocks, std::optional<int> root_pe);
    // Blocks of nearly equal size, which no element straddles.
    static Blocks even_blocks(std::size_t bytes, int count);

    // Gives each its block of the root's buffer.
    void scatter();
    // Gives each its block of the reduction of all inputs, which may be the buffers.
    void reduce_scatter(SymmetricAddress input, cpu::ReduceKernel kernel);
    // Gives each all the blocks, apart from the root, whose buffer is left alone.
    void all_gather();

  private:
    int pe_at(int position) const;
    // Joins the ranges that touch.
    void for_each_range(int first_block, int count, const VisitRange& visit) const;
    void offer(int position, SymmetricAddress address);
    SymmetricAddress take_offer(int position);
    void fetch(int position, int first_block, int count);
    void fold_in(int position, int count, SymmetricAddress input, cpu::ReduceKernel kernel);
    std::byte* mine(SymmetricAddress address) const {
        return team_.on(team_.rank(), address).mapped;
    }

    Team& team_;
    SymmetricAddress buffer_;
    Blocks blocks_;
    std::optional<int> root_pe_;
    int count_;
    int first_host_;
    int position_;  // ours, which is the number of our block
};

}  // namespace farside::job
