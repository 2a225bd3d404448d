// Starting and ending, groups and nodes.

#include "armci/routines/abi.hpp"
#include "base/clock.hpp"
#include "base/error.hpp"

namespace farside::armci {
namespace {

// One-sided operations are thread-safe at every level, so this only matters to MPI.
int init(int* argc, char*** argv, int thread_level, MPI_Comm comm) {
    start_mpi(argc, argv, thread_level);
    initialise(comm);
    return success;
}

void end_mpi() {
    if (mpi_is_running()) MPI_Finalize();
}

void create_group(int size, const int* members, ARMCI_Group* group, const Group& parent) {
    *required(group, "group") = handle_of(
        library().groups.create(parent, as_array(members, as_size(size, "size"), "members")));
}

int get_rank(const Group& group, int* rank) {
    *required(rank, "rank") = group.rank();
    return group.rank() < 0 ? 1 : success;
}

const Nodes& nodes_of(armci_domain_t domain) {
    if (domain != ARMCI_DOMAIN_SMP) throw Error("{} is not a domain; use ARMCI_DOMAIN_SMP", domain);
    return library().nodes;
}

// A negative number stands for this rank's.
job::PeRange ranks_of_node(armci_domain_t domain, int node) {
    const Nodes& nodes = nodes_of(domain);
    return nodes.ranks_of(node < 0 ? nodes.mine() : node);
}

int rank_on_node(armci_domain_t domain, int node, int index) {
    const job::PeRange ranks = ranks_of_node(domain, node);
    as_index(index, static_cast<std::size_t>(ranks.size), "the node's rank");
    return ranks.at(index);
}

bool shares_node(armci_domain_t domain, int rank) {
    const Nodes& nodes = nodes_of(domain);
    return nodes.of_rank(rank) == nodes.mine();
}

}  // namespace
}  // namespace farside::armci

using namespace farside::armci;

ROUTINE(int, _Init, (), init(nullptr, nullptr, MPI_THREAD_SINGLE, MPI_COMM_WORLD))
ROUTINE(int, _Init_args, (int* argc, char*** argv),
        init(argc, argv, MPI_THREAD_SINGLE, MPI_COMM_WORLD))
ROUTINE(int, _Init_thread, (int requested), init(nullptr, nullptr, requested, MPI_COMM_WORLD))
ROUTINE(int, _Init_thread_comm, (int requested, MPI_Comm comm),
        init(nullptr, nullptr, requested, comm))
ROUTINE(int, _Init_mpi_comm, (MPI_Comm comm),
        init(nullptr, nullptr, MPI_THREAD_SINGLE, comm) == success)
ROUTINE(int, _Initialized, (), farside::lifecycle::current_instance != nullptr)
ROUTINE(FARSIDE_ARMCI_FINALIZE_RESULT, _Finalize, (), (finalize(), FARSIDE_ARMCI_FINALIZE_RESULT()))
// It comes before an abort, to remove shared memory. Ours has no names, and goes by itself.
ROUTINE(void, _Cleanup, (), void())
ROUTINE(void, _Error, (const char* message, int code), abort_job(code, message))
UTILITY(void, armci_msg_init, (int* argc, char*** argv), start_mpi(argc, argv, MPI_THREAD_SINGLE))
UTILITY(void, armci_msg_finalize, (), end_mpi())
UTILITY(void, armci_msg_abort, (int code), abort_job(code, nullptr))
UTILITY(int, armci_msg_me, (), my_rank())
UTILITY(int, armci_msg_nproc, (), rank_count())
UTILITY(double, armci_timer, (),
        std::chrono::duration<double>(farside::Clock::now().time_since_epoch()).count())

ROUTINE(void, _Group_create, (int size, int* members, ARMCI_Group* group),
        create_group(size, members, group, library().groups.default_group()))
ROUTINE(void, _Group_create_child,
        (int size, int* members, ARMCI_Group* group, ARMCI_Group* parent),
        create_group(size, members, group, group_of(parent)))
ROUTINE(void, _Group_free, (ARMCI_Group * group), library().groups.free(group_of(group)))
ROUTINE(int, _Group_rank, (ARMCI_Group * group, int* rank), get_rank(group_of(group), rank))
ROUTINE(void, _Group_size, (ARMCI_Group * group, int* size),
        void(*required(size, "size") = static_cast<int>(group_of(group).members().size())))
ROUTINE(void, _Group_set_default, (ARMCI_Group * group),
        library().groups.set_default(group_of(group)))
ROUTINE(void, _Group_get_default, (ARMCI_Group * group),
        void(*required(group, "group") = handle_of(library().groups.default_group())))
ROUTINE(void, _Group_get_world, (ARMCI_Group * group),
        void(*required(group, "group") = handle_of(library().groups.world())))
ROUTINE(int, _Absolute_id, (ARMCI_Group * group, int rank), group_of(group).member(rank))
UTILITY(MPI_Comm, armci_group_comm, (ARMCI_Group * group), group_of(group).communicator().get())

UTILITY(int, armci_domain_count, (armci_domain_t domain), nodes_of(domain).count())
UTILITY(int, armci_domain_my_id, (armci_domain_t domain), nodes_of(domain).mine())
UTILITY(int, armci_domain_id, (armci_domain_t domain, int proc), nodes_of(domain).of_rank(proc))
UTILITY(int, armci_domain_same_id, (armci_domain_t domain, int proc), shares_node(domain, proc))
UTILITY(int, armci_domain_nprocs, (armci_domain_t domain, int node),
        ranks_of_node(domain, node).size)
UTILITY(int, armci_domain_glob_proc_id, (armci_domain_t domain, int node, int index),
        rank_on_node(domain, node, index))
UTILITY(int, armci_sameclusnode, (int proc), shares_node(ARMCI_DOMAIN_SMP, proc))
ROUTINE(int, _Same_node, (int proc), shares_node(ARMCI_DOMAIN_SMP, proc))
