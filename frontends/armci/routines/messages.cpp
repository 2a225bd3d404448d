// The armci_msg_ family.

#include <algorithm>

#include "armci/routines/abi.hpp"
#include "base/error.hpp"

namespace farside::armci {
namespace {

Scope scope_of(int scope) {
    if (scope == SCOPE_ALL) return Scope::all;
    if (scope == SCOPE_NODE) return Scope::node;
    if (scope == SCOPE_MASTERS) return Scope::masters;
    throw Error("{} is not a SCOPE_ constant; {}", scope, check_the_abi);
}

NumberType number_of(int type) {
    if (type == ARMCI_INT) return cpu::element_type<int>();
    if (type == ARMCI_LONG || type == ARMCI_LONG_LONG) return cpu::element_type<long>();
    if (type == ARMCI_FLOAT) return cpu::element_type<float>();
    if (type == ARMCI_DOUBLE) return cpu::element_type<double>();
    throw Error("{} is not a type such as ARMCI_DOUBLE; {}", type, check_the_abi);
}

os::Bytes buffer_of(void* buffer, int bytes) {
    return as_bytes(buffer, as_size(bytes, "bytes"), "buffer");
}

void send(int tag, void* buffer, int bytes, int to) {
    library().directory.check_rank(to);
    library().mailbox.send(to, tag, buffer_of(buffer, bytes));
    lifecycle::Call::note(to, as_size(bytes, "bytes"));
}

int receive(int tag, void* buffer, int room, int* bytes, int sender) {
    const std::optional<int> from = sender == MPI_ANY_SOURCE ? std::nullopt : std::optional(sender);
    if (from) library().directory.check_rank(*from);
    const Mailbox::Received received = library().mailbox.receive(
        from, tag == MPI_ANY_TAG ? std::nullopt : std::optional(tag), buffer_of(buffer, room));
    if (bytes != nullptr) *bytes = static_cast<int>(received.bytes);
    return received.from;
}

// A heap-ordered tree of the scope's ranks. -1 is none.
void describe_tree(Scope scope, int& root, int& up, int& left, int& right) {
    const std::vector<int> ranks = library().groups.world().members_in(scope);
    const auto mine = static_cast<std::size_t>(std::ranges::find(ranks, my_rank()) - ranks.begin());
    const auto at = [&](std::size_t index) { return index < ranks.size() ? ranks[index] : -1; };
    root = ranks[0];
    up = mine == 0 || mine == ranks.size() ? -1 : at((mine - 1) / 2);
    left = at((2 * mine) + 1);
    right = at((2 * mine) + 2);
}

void barrier(Group& group) { library().enter(group)->sync(); }

// `root` is a rank of the world. Without one, it is the scope's lowest.
void broadcast(Group& group, Scope scope, void* buffer, int bytes, std::optional<int> root) {
    if (job::Team* team = library().enter(group, scope)) {
        library().collectives.broadcast(*team, buffer_of(buffer, bytes),
                                        root ? Group::place_in(*team, *root) : 0);
    }
}

void broadcast(Scope scope, void* buffer, int bytes, int root) {
    broadcast(implied_group(), scope, buffer, bytes, implied_group().member(root));
}

void reduce(Group& group, Scope scope, void* values, int count, const char* op, NumberType type) {
    if (job::Team* team = library().enter(group, scope))
        library().collectives.reduce(*team, values, as_size(count, "count"), op, type);
}

void select(Scope scope, void* record, int bytes, const char* op, int type, int contribute) {
    if (job::Team* team = library().enter(implied_group(), scope))
        library().collectives.select(*team, buffer_of(record, bytes), op, number_of(type),
                                     contribute != 0);
}

void exchange_addresses(Group& group, void** pointers, int count) {
    job::Team& team = *library().enter(group);
    if (count < team.size())
        throw Error("there is room for {} pointers, but the group has {} members", count,
                    team.size());
    team.exchange(required(pointers, "pointers")[group.rank()]);
    for (const int rank : group.members())
        *pointers++ = team.value_of<void*>(Group::place_in(team, rank));
}

}  // namespace
}  // namespace farside::armci

using namespace farside::armci;

UTILITY(void, armci_msg_snd, (int tag, void* buffer, int bytes, int to),
        send(tag, buffer, bytes, to))
UTILITY(void, armci_msg_rcv, (int tag, void* buffer, int room, int* bytes, int from),
        void(receive(tag, buffer, room, bytes, from)))
UTILITY(int, armci_msg_rcvany, (int tag, void* buffer, int room, int* bytes),
        receive(tag, buffer, room, bytes, MPI_ANY_SOURCE))
UTILITY(void, armci_msg_bintree, (int scope, int* root, int* up, int* left, int* right),
        describe_tree(scope_of(scope), *required(root, "root"), *required(up, "up"),
                      *required(left, "left"), *required(right, "right")))

ROUTINE(void, _Barrier, (), barrier(implied_group()))
LOWER_ROUTINE(void, _msg_barrier, (), barrier(implied_group()))
LOWER_ROUTINE(void, _msg_group_barrier, (ARMCI_Group * group), barrier(group_of(group)))

UTILITY(void, armci_msg_bcast, (void* buffer, int bytes, int root),
        broadcast(Scope::all, buffer, bytes, root))
UTILITY(void, armci_msg_brdcst, (void* buffer, int bytes, int root),
        broadcast(Scope::all, buffer, bytes, root))
UTILITY(void, armci_msg_bcast_scope, (int scope, void* buffer, int bytes, int root),
        broadcast(scope_of(scope), buffer, bytes, root))
UTILITY(void, armci_msg_group_bcast_scope,
        (int scope, void* buffer, int bytes, int root, ARMCI_Group* group),
        broadcast(group_of(group), scope_of(scope), buffer, bytes, root))
UTILITY(void, armci_msg_clus_brdcst, (void* buffer, int bytes),
        broadcast(implied_group(), Scope::node, buffer, bytes, std::nullopt))
UTILITY(void, armci_grp_clus_brdcst,
        (void* buffer, int bytes, int root, int /*members_on_node*/, ARMCI_Group* group),
        broadcast(group_of(group), Scope::node, buffer, bytes, group_of(group).member(root)))

UTILITY(void, armci_msg_sel, (void* record, int bytes, char* op, int type, int contribute),
        select(Scope::all, record, bytes, op, type, contribute))
UTILITY(void, armci_msg_sel_scope,
        (int scope, void* record, int bytes, char* op, int type, int contribute),
        select(scope_of(scope), record, bytes, op, type, contribute))
UTILITY(void, armci_exchange_address, (void** pointers, int count),
        exchange_addresses(implied_group(), pointers, count))
UTILITY(void, armci_exchange_address_grp, (void** pointers, int count, ARMCI_Group* group),
        exchange_addresses(group_of(group), pointers, count))

UTILITY(void, armci_msg_reduce, (void* values, int count, char* op, int type),
        reduce(implied_group(), Scope::all, values, count, op, number_of(type)))
UTILITY(void, armci_msg_reduce_scope, (int scope, void* values, int count, char* op, int type),
        reduce(implied_group(), scope_of(scope), values, count, op, number_of(type)))
UTILITY(void, armci_msg_gop_scope, (int scope, void* values, int count, char* op, int type),
        reduce(implied_group(), scope_of(scope), values, count, op, number_of(type)))
UTILITY(void, armci_msg_group_gop_scope,
        (int scope, void* values, int count, char* op, int type, ARMCI_Group* group),
        reduce(group_of(group), scope_of(scope), values, count, op, number_of(type)))

#define GOP(gop, T)                                                                               \
    UTILITY(                                                                                      \
        void, armci_msg_##gop, (T * values, int count, char* op),                                 \
        reduce(implied_group(), Scope::all, values, count, op, farside::cpu::element_type<T>()))  \
    UTILITY(                                                                                      \
        void, armci_msg_clus_##gop, (T * values, int count, char* op),                            \
        reduce(implied_group(), Scope::node, values, count, op, farside::cpu::element_type<T>())) \
    UTILITY(                                                                                      \
        void, armci_msg_group_##gop, (T * values, int count, char* op, ARMCI_Group* group),       \
        reduce(group_of(group), Scope::all, values, count, op, farside::cpu::element_type<T>()))
FARSIDE_ARMCI_GOPS(GOP)
