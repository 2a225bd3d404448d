#include "harness.h"

TEST(groups_have_their_members_in_the_order_given) {
    ARMCI_Group group;
    const int size = create_reversed_half(&group);
    int rank = 0;
    int told = 0;
    ARMCI_Group_size(&group, &told);
    EXPECT(told == size);
    for (int i = 0; i < size; ++i) EXPECT(ARMCI_Absolute_id(&group, i) == ranks - 1 - (2 * i));
    if (ARMCI_Group_rank(&group, &rank) == 0) {
        EXPECT(rank == (ranks - 1 - me) / 2);
        MPI_Comm_rank(armci_group_comm(&group), &told);
        EXPECT(told == rank);
#ifdef ARMCI_MPI
        EXPECT(group.comm == armci_group_comm(&group) && group.rank == rank && group.size == size);
#endif
        void* told_by[MOST_RANKS];
        told_by[rank] = (void*)stamp(me, 0);
        armci_exchange_address_grp(told_by, size, &group);
        for (int i = 0; i < size; ++i)
            EXPECT((long)told_by[i] == stamp(ARMCI_Absolute_id(&group, i), 0));
        /* Only its members take part. */
        ARMCI_Group child;
        ARMCI_Group_create_child(1, &rank, &child, &group);
        EXPECT(ARMCI_Absolute_id(&child, 0) == me);
        armci_msg_group_barrier(&child);
        ARMCI_Group_free(&child);
    } else {
        EXPECT(rank < 0 && !in_reversed_half(me) && armci_group_comm(&group) == MPI_COMM_NULL);
    }
    ARMCI_Group_free(&group);
}

TEST(groups_need_not_be_evenly_spaced) {
    int members[] = {ranks - 1, 0, 1};
    if (ranks < 3 || (me > 1 && me < ranks - 1)) return;
    for (int round = 0; round < 3; ++round) {
        ARMCI_Group group;
        ARMCI_Group_create(3, members, &group);
        int sum = 1 << me;
        armci_msg_group_igop(&sum, 1, "+", &group);
        EXPECT(sum == (1 << (ranks - 1)) + 3);
        ARMCI_Group_free(&group);
    }
}

TEST(groups_have_a_default) {
    ARMCI_Group half;
    ARMCI_Group world;
    ARMCI_Group found;
    int size = create_reversed_half(&half);
    ARMCI_Group_get_world(&world);
    if (in_reversed_half(me)) {
        ARMCI_Group_set_default(&half);
        ARMCI_Group_get_default(&found);
        EXPECT(armci_group_comm(&found) == armci_group_comm(&half));
        ARMCI_Group_create(1, (int[]){0}, &found);
        EXPECT(ARMCI_Absolute_id(&found, 0) == ranks - 1);
        ARMCI_Group_free(&found);
    }
    int values[] = {1, me};
#ifdef ARMCI_MPI
    const int members = ranks;
    const int root = 0;
#else
    const int members = in_reversed_half(me) ? size : 0;
    const int root = ranks - 1;
#endif
    if (members != 0) {
        armci_msg_igop(&values[0], 1, "+");
        armci_msg_bcast(&values[1], sizeof(int), 0);
        EXPECT(values[0] == members && values[1] == root);
    }
    ARMCI_Group_set_default(&world);
    ARMCI_Group_free(&half);
    ARMCI_Group_size(&world, &size);
    EXPECT(size == ranks);
}

/* A node is a run of ranks on one host, if all runs are equally long. */
static int expected_node_of(int rank) {
    const char* hosts = getenv("HOSTS");
    const char* transport = getenv("FARSIDE_TRANSPORT");
    if (transport != NULL && (strcmp(transport, "tcp") == 0 || strcmp(transport, "ofi") == 0))
        return rank;
    int node = 0;
    for (int i = 1; hosts != NULL && i <= rank; ++i) node += hosts[i] != hosts[i - 1];
    return node;
}

TEST(groups_of_each_node_are_consecutive) {
    const armci_domain_t smp = ARMCI_DOMAIN_SMP;
    const int mine = armci_domain_my_id(smp);
    EXPECT(mine == expected_node_of(me));
    EXPECT(armci_domain_count(smp) == expected_node_of(ranks - 1) + 1);
    EXPECT(armci_domain_nprocs(smp, -1) == armci_domain_nprocs(smp, mine));
    int rank = 0;
    for (int node = 0; node < armci_domain_count(smp); ++node) {
        for (int i = 0; i < armci_domain_nprocs(smp, node); ++i, ++rank) {
            EXPECT(armci_domain_glob_proc_id(smp, node, i) == rank);
            EXPECT(armci_domain_id(smp, rank) == node && node == expected_node_of(rank));
            EXPECT(armci_domain_same_id(smp, rank) == (node == mine));
            EXPECT(armci_sameclusnode(rank) == (node == mine));
        }
    }
    EXPECT(rank == ranks);
}
