#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "job/symmetric/key_directory.hpp"
#include "os/memory/mapping.hpp"

namespace farside::job {

// Registers the heap in chunks as it comes into use, so that it pins no more than that.
//
// Every PE makes the same calls, so all have the same chunks in the same entries of their
// KeyDirectory.
class HeapKeys {
  public:
    HeapKeys(Network& network, os::Bytes heap);

    // Before the barrier that ends an allocation. A `large` block gets chunks of its own.
    void cover(std::size_t offset, std::size_t bytes, bool large);
    // Drops the chunks within a range that every PE has finished with.
    void uncover(std::size_t offset, std::size_t bytes);

    // Pinned pages must not be replaced.
    void for_each_part(os::Bytes range, const std::function<void(os::Bytes, bool pinned)>& visit);

    // How a range of a PE's heap starts.
    struct Stretch {
        std::shared_ptr<rma::RemoteRegion> region;  // null if it is not registered
        std::size_t offset;                         // in that region
        std::size_t bytes;
    };
    Stretch find(int pe, std::size_t offset, std::size_t bytes);

  private:
    struct Chunk {
        std::size_t bytes = 0;
        KeyDirectory::Entry entry = 0;
        std::shared_ptr<const LocalRegion> mine;
        std::map<int, std::shared_ptr<rma::RemoteRegion>> theirs;
    };
    struct Part {
        std::size_t bytes;
        std::size_t chunk_start;
        Chunk* chunk;  // null between chunks
    };

    Part part_at(std::size_t offset, std::size_t bytes);
    void fill_gaps(std::size_t start, std::size_t end);

    Network& network_;
    os::Bytes heap_;
    bool rails_pin_;
    std::mutex mutex_;
    std::map<std::size_t, Chunk> chunks_;  // by offset
};

}  // namespace farside::job
