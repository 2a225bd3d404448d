#pragma once

#include <map>
#include <memory>
#include <optional>

#include "armci/groups.hpp"
#include "armci/memory/directory.hpp"

namespace farside::armci {

// This rank's blocks. They are all in its one heap, so they cost no descriptor and no mapping.
class Allocations {
  public:
    Allocations(job::Job& job, Directory& directory) : job_(job), directory_(directory) {}

    // Collective. Gives each member's address, or null for 0 bytes. If any member has no room, all
    // get false and nulls.
    bool allocate(Group& group, std::size_t bytes, void** addresses);
    // Collective, once the members' operations are complete.
    void free(Group& group, void* mine);

    // For a block that other ranks add to their directories themselves. Throws if there is no room.
    Block allocate_alone(std::size_t bytes);
    void free_alone(void* mine);

  private:
    struct Owned {
        Block block;
        std::shared_ptr<const LocalRegion> region;
        std::uint64_t allocation = 0;  // a digest of all members' blocks; 0 if it is alone
    };

    std::optional<Block> try_take(std::size_t bytes);
    Block find(const void* mine) const;
    void release(const Block& block);

    job::Job& job_;
    Directory& directory_;
    std::map<std::size_t, Owned> owned_;  // by offset
    std::uint64_t last_serial_ = 0;
};

}  // namespace farside::armci
