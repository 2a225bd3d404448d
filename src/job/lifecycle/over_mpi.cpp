#include "job/lifecycle/over_mpi.hpp"

#include <numeric>
#include <thread>
#include <vector>

#include "base/error.hpp"

namespace farside::lifecycle {
namespace {

class OverMpi final : public job::Gathering {
  public:
    OverMpi(MPI_Comm comm, int rank, int ranks) : Gathering(rank, ranks) {
        expect_success(MPI_Comm_dup(comm, &comm_), "MPI_Comm_dup");
    }
    ~OverMpi() override {
        if (mpi_is_running()) MPI_Comm_free(&comm_);
    }

    // Another thread may not call MPI. Its process exits, which launchers take for the same.
    void abort(int status) noexcept override {
        if (std::this_thread::get_id() == thread_ && mpi_is_running()) MPI_Abort(comm_, status);
    }

  private:
    std::vector<Blob> gather(ByteView mine) override {
        const auto size = static_cast<int>(mine.size());
        std::vector<int> sizes(static_cast<std::size_t>(pes()));
        expect_success(MPI_Allgather(&size, 1, MPI_INT, sizes.data(), 1, MPI_INT, comm_),
                       "MPI_Allgather");
        std::vector<int> starts(sizes.size() + 1);
        std::partial_sum(sizes.begin(), sizes.end(), starts.begin() + 1);
        Blob all(static_cast<std::size_t>(starts.back()));
        expect_success(MPI_Allgatherv(mine.data(), size, MPI_BYTE, all.data(), sizes.data(),
                                      starts.data(), MPI_BYTE, comm_),
                       "MPI_Allgatherv");
        std::vector<Blob> parts(sizes.size());
        for (std::size_t i = 0; i < parts.size(); ++i)
            parts[i].assign(all.begin() + starts[i], all.begin() + starts[i + 1]);
        return parts;
    }

    MPI_Comm comm_ = MPI_COMM_NULL;
    std::thread::id thread_ = std::this_thread::get_id();
};

}  // namespace

bool mpi_is_running() {
    int started = 0;
    int ended = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    return started != 0 && ended == 0;
}

void expect_success(int result, const char* call) {
    if (result != MPI_SUCCESS)
        throw Error(Fault::no_resources, "{} failed with error {}", call, result);
}

std::unique_ptr<job::ProcessManager> manage_with(MPI_Comm comm) {
    if (comm == MPI_COMM_NULL)
        throw Error("the communicator is MPI_COMM_NULL; only its members may initialise");
    int rank = 0;
    int ranks = 0;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &ranks);
    return std::make_unique<OverMpi>(comm, rank, ranks);
}

}  // namespace farside::lifecycle
