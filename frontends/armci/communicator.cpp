#include "armci/communicator.hpp"

#include "base/error.hpp"

namespace farside::armci {
namespace {

using lifecycle::expect_success;

// The highest that every MPI has.
constexpr int private_tag = 32767;

}  // namespace

Communicator::~Communicator() {
    if (comm_ != MPI_COMM_NULL) MPI_Comm_free(&comm_);
}

Communicator Communicator::copy_of(MPI_Comm comm) {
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
