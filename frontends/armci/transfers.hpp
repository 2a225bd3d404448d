#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "armci/patch.hpp"
#include "armci/requests.hpp"

namespace farside::armci {

// What a transfer does with its bytes.
struct Motion {
    bool writes = false;
    std::optional<Factor> factor;  // makes it an accumulate

    static Motion put() { return {true, std::nullopt}; }
    static Motion get() { return {false, std::nullopt}; }
    static Motion accumulate(Factor::Type type, const void* scale);
};

// Pieces of one size, each with its own source and destination.
struct Vector {
    std::span<void* const> from;
    std::span<void* const> to;
    std::size_t bytes;
};

// One-sided operations. Those on a mapped rank are over when they return. For others, they return
// the request, which the caller must wait for or keep. Any thread may use it.
class Transfers {
  public:
    using Result = std::optional<Request>;

    Transfers(job::Job& job, Directory& directory, Links& links)
        : job_(job), directory_(directory), links_(links) {}

    Result start(const Motion& motion, int rank, void* from, void* to, std::size_t bytes);
    Result start(const Motion& motion, int rank, void* from, void* to, const Patch& patch);
    Result start(const Motion& motion, int rank, std::span<const Vector> vectors);

    // The flag changes only after all earlier operations on that rank have taken effect.
    void set_flag(int rank, int* flag, int value);
    // Blocking. The old value goes to `old`.
    void update(int rank, void* word, const Atomic& atomic, void* old);

  private:
    struct Ends {
        std::byte* local = nullptr;
        job::Place remote;
    };
    Ends locate(const Motion& motion, int rank, void* from, void* to, std::size_t remote_bytes);
    job::Place locate_word(int rank, void* word, std::size_t bytes);
    shm::Accumulator accumulator_for(int rank) const;
    rma::RemoteRegion& heap_of(int rank) const;
    Result send(const Motion& motion, const Ends& ends, const Patch& patch);
    // `lay_out` is given the heap offset at which the pieces' offsets are to start.
    template <typename LayOut>
    Result send(const Motion& motion, int rank, Extent extent, std::size_t longest_piece,
                LayOut lay_out);

    job::Job& job_;
    Directory& directory_;
    Links& links_;
};

}  // namespace farside::armci
