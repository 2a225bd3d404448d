#include "armci/communicator.hpp"

#include <numeric>
#include <thread>
#include <vector>

#include "base/error.hpp"

namespace farside::armci {
namespace {

// The highest that every MPI has.
constexpr int private_tag = 32767;

// MPI ends the job itself, unless the program has asked it not to.
void expect_success(int result, const char* call) {
    if (result != MPI_SUCCESS)
        throw Error(Fault::no_resources, "{} failed with error {}", call, result);
}

class OverMpi final : public job::ProcessManager {
  public:
    explicit OverMpi(MPI_Comm comm) : comm_(comm) {
        MPI_Comm_rank(comm, &pe_);
        MPI_Comm_size(comm, &pes_);
    }

    int pe() const override { return pe_; }
    int pes() const override { return pes_; }
    std::vector<int> pes_on_node() override { return all_pes(); }

    Blob get(int pe, int posting) override {
        const Posting& all = postings_.at(static_cast<std::size_t>(posting));
        const auto index = static_cast<std::size_t>(pe);
        return {all.bytes.begin() + all.starts[index], all.bytes.begin() + all.starts[index + 1]};
    }
    bool answers_later() const override { return true; }

    // Another thread may not call MPI. Its process exits, which launchers take for the same.
    void abort(int status) noexcept override {
        if (std::this_thread::get_id() == thread_ && mpi_is_running()) MPI_Abort(comm_, status);
    }
    void leave() noexcept override {}

  private:
    struct Posting {
        std::vector<int> starts;
        Blob bytes;
    };

    void put(int /*posting*/, ByteView mine) override { mine_.assign(mine.begin(), mine.end()); }

    void fence() override {
        const Blob mine = std::exchange(mine_, {});
        const auto size = static_cast<int>(mine.size());
        std::vector<int> sizes(static_cast<std::size_t>(pes_));
        expect_success(MPI_Allgather(&size, 1, MPI_INT, sizes.data(), 1, MPI_INT, comm_),
                       "MPI_Allgather");
        Posting& all = postings_.emplace_back();
        all.starts.resize(sizes.size() + 1);
        std::partial_sum(sizes.begin(), sizes.end(), all.starts.begin() + 1);
        all.bytes.resize(static_cast<std::size_t>(all.starts.back()));
        expect_success(MPI_Allgatherv(mine.data(), size, MPI_BYTE, all.bytes.data(), sizes.data(),
                                      all.starts.data(), MPI_BYTE, comm_),
                       "MPI_Allgatherv");
    }

    MPI_Comm comm_;
    std::thread::id thread_ = std::this_thread::get_id();
    int pe_ = 0;
    int pes_ = 0;
    Blob mine_;
    std::vector<Posting> postings_;
};

}  // namespace

Communicator::~Communicator() {
    if (comm_ != MPI_COMM_NULL) MPI_Comm_free(&comm_);
}

Communicator Communicator::copy_of(MPI_Comm comm) {
    if (comm == MPI_COMM_NULL)
        throw Error("the communicator is MPI_COMM_NULL; only its members may initialise");
    Communicator copy;
    expect_success(MPI_Comm_dup(comm, &copy.comm_), "MPI_Comm_dup");
    return copy;
}

Communicator Communicator::select(std::span<const int> ranks) const {
    MPI_Group all = MPI_GROUP_NULL;
    MPI_Group some = MPI_GROUP_NULL;
    MPI_Comm_group(comm_, &all);
    MPI_Group_incl(all, static_cast<int>(ranks.size()), ranks.data(), &some);
    Communicator selection;
    const int result = MPI_Comm_create_group(comm_, some, private_tag, &selection.comm_);
    MPI_Group_free(&some);
    MPI_Group_free(&all);
    expect_success(result, "MPI_Comm_create_group");
    return selection;
}

std::unique_ptr<job::ProcessManager> Communicator::as_process_manager() const {
    return std::make_unique<OverMpi>(comm_);
}

void Communicator::make_progress() const {
    int level = MPI_THREAD_SINGLE;
    int is_main = 0;
    MPI_Query_thread(&level);
    MPI_Is_thread_main(&is_main);
    if (is_main == 0 && level != MPI_THREAD_MULTIPLE) return;
    int found = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, private_tag - 1, comm_, &found, MPI_STATUS_IGNORE);
}

bool Communicator::has_ranks_of(MPI_Comm other) const {
    int result = MPI_UNEQUAL;
    if (other != MPI_COMM_NULL) MPI_Comm_compare(comm_, other, &result);
    return result == MPI_IDENT || result == MPI_CONGRUENT;
}

bool only_main_thread_uses_mpi() {
    int level = MPI_THREAD_MULTIPLE;
    MPI_Query_thread(&level);
    return level <= MPI_THREAD_FUNNELED;
}

bool mpi_is_running() {
    int started = 0;
    int ended = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    return started != 0 && ended == 0;
}

void start_mpi(int* argc, char*** argv, int thread_level) {
    int ended = 0;
    MPI_Finalized(&ended);
    if (ended != 0) throw Error("called after MPI_Finalize; ARMCI needs MPI to start");
    int provided = 0;
    if (!mpi_is_running())
        expect_success(MPI_Init_thread(argc, argv, thread_level, &provided), "MPI_Init_thread");
}

// MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF.
void before_mpi_ends(void (*callback)()) {
    static void (*registered)() = nullptr;
    if (registered != nullptr) return;
    registered = callback;
    const auto on_delete = [](MPI_Comm /*comm*/, int /*key*/, void* /*value*/, void* /*state*/) {
        registered();
        return MPI_SUCCESS;
    };
    int key = MPI_KEYVAL_INVALID;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, nullptr);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
    MPI_Comm_free_keyval(&key);
}

}  // namespace farside::armci
