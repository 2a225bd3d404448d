#pragma once

#include <mpi.h>

#include <span>
#include <utility>

#include "job/lifecycle/over_mpi.hpp"

namespace farside::armci {

// Owns an MPI communicator. MPI only introduces the ranks, and gives each group the communicator
// that programs ask for.
class Communicator {
  public:
    Communicator() = default;
    Communicator(Communicator&& other) noexcept
        : comm_(std::exchange(other.comm_, MPI_COMM_NULL)) {}
    Communicator& operator=(Communicator&&) = delete;
    ~Communicator();

    // Collective.
    static Communicator copy_of(MPI_Comm comm);
    // Collective over those ranks, which include this one.
    Communicator select(std::span<const int> ranks) const;

    MPI_Comm get() const { return comm_; }

    // Lets the program's own MPI messages move, if this thread may call MPI.
    void make_progress() const;
    // In the same order.
    bool has_ranks_of(MPI_Comm other) const;

  private:
    MPI_Comm comm_ = MPI_COMM_NULL;
};

using lifecycle::mpi_is_running;
// Whether the program has told MPI that only its main thread communicates.
bool only_main_thread_uses_mpi();
// Unless it is running. The arguments may be null.
void start_mpi(int* argc, char*** argv, int thread_level);
// Has MPI_Finalize call it first of all. Only the first call counts.
void before_mpi_ends(void (*callback)());

}  // namespace farside::armci
