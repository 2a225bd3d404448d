#include "harness.h"

static const int scopes[] = {SCOPE_ALL, SCOPE_NODE, SCOPE_MASTERS};

static int master_of(int rank) {
    return armci_domain_glob_proc_id(ARMCI_DOMAIN_SMP, armci_domain_id(ARMCI_DOMAIN_SMP, rank), 0);
}

static int in_scope(int scope, int rank) {
    if (scope == SCOPE_NODE) return ARMCI_Same_node(rank);
    return scope == SCOPE_ALL || master_of(rank) == rank;
}

/* Those that a rank hears from. One that the scope leaves out keeps what it had. */
static int counts(int scope, int rank) {
    return in_scope(scope, me) ? in_scope(scope, rank) : rank == me;
}

static char* const operators[] = {"+",    "*",   "min", "max",  "absmin", "absmax", "&&", "land",
                                  "||  ", "lor", "&",   "band", "|",      "bor",    "or"};
enum { OPERATORS = 15, ON_REALS = 10, LENGTH = 6 };

static long operand(int rank, int index) { return (((rank * 5) + (index * 3)) % 7) - 3; }

static long expected_result(int op, int index) {
    long result = 0;
    for (int rank = 0; rank < ranks; ++rank) {
        long value = operand(rank, index);
        if (op == 4 || op == 5) value = labs(value);
        if (op >= 6 && op < ON_REALS) value = value != 0;
        const long lower = value < result ? value : result;
        const long higher = value < result ? result : value;
        const long choices[] = {result + value, result * value, lower,          higher,
                                lower,          higher,         lower,          lower,
                                higher,         higher,         result & value, result & value,
                                result | value, result | value, result | value};
        result = rank == 0 ? value : choices[op];
    }
    return result;
}

#define CHECK_GOPS(gop, T, type, known)                                                   \
    for (int op = 0; op < (known); ++op) {                                                \
        T values[3][LENGTH];                                                              \
        for (int i = 0; i < 3 * LENGTH; ++i)                                              \
            values[i / LENGTH][i % LENGTH] = (T)operand(me, i % LENGTH);                  \
        armci_msg_##gop(values[0], LENGTH, operators[op]);                                \
        armci_msg_group_##gop(values[1], LENGTH, operators[op], &world);                  \
        armci_msg_reduce(values[2], LENGTH, operators[op], type);                         \
        for (int i = 0; i < 3 * LENGTH; ++i)                                              \
            EXPECT(values[i / LENGTH][i % LENGTH] == (T)expected_result(op, i % LENGTH)); \
        T one = 1;                                                                        \
        armci_msg_clus_##gop(&one, 1, "+");                                               \
        EXPECT(one == (T)armci_domain_nprocs(ARMCI_DOMAIN_SMP, -1));                      \
    }

TEST(messages_reduce_with_every_operator) {
    ARMCI_Group world;
    ARMCI_Group_get_world(&world);
    CHECK_GOPS(igop, int, ARMCI_INT, OPERATORS)
    CHECK_GOPS(lgop, long, ARMCI_LONG, OPERATORS)
    CHECK_GOPS(llgop, long long, ARMCI_LONG_LONG, OPERATORS)
    CHECK_GOPS(fgop, float, ARMCI_FLOAT, ON_REALS)
    CHECK_GOPS(dgop, double, ARMCI_DOUBLE, ON_REALS)
}

TEST(messages_reduce_in_every_scope_at_any_length) {
    enum { LONGEST = 300001 };
    for (int s = 0; s < 3; ++s) {
        long sum = 0;
        long members = 0;
        for (int rank = 0; rank < ranks; ++rank) {
            sum += counts(scopes[s], rank) ? stamp(rank, 0) : 0;
            members += counts(scopes[s], rank);
        }
        for (int count = 1; count <= LONGEST; count = (count * 500) + 1) {
            long* values = stamps(count);
            (count == 1 ? armci_msg_reduce_scope : armci_msg_gop_scope)(scopes[s], values, count,
                                                                        "+", ARMCI_LONG);
            for (int i = 0; i < count; ++i) EXPECT(values[i] == sum + (members * i));
            free(values);
        }
    }
}

TEST(messages_of_a_group_have_scopes_too) {
    ARMCI_Group group;
    create_reversed_half(&group);
    if (in_reversed_half(me)) {
        int neighbours = 0;
        int highest = 0;
        for (int rank = 0; rank < ranks; ++rank) {
            if (!in_reversed_half(rank) || !ARMCI_Same_node(rank)) continue;
            neighbours |= 1 << rank;
            highest = rank;
        }
        int values[] = {1 << me, me, me};
        armci_msg_group_gop_scope(SCOPE_NODE, &values[0], 1, "or", ARMCI_INT, &group);
        /* The first root is a rank of the world, and the second of the group. */
        armci_msg_group_bcast_scope(SCOPE_ALL, &values[1], sizeof(int), ranks - 1, &group);
        armci_grp_clus_brdcst(&values[2], sizeof(int), (ranks - 1 - highest) / 2, 0, &group);
        EXPECT(values[0] == neighbours && values[1] == ranks - 1 && values[2] == highest);
    }
    ARMCI_Group_free(&group);
}

TEST(messages_are_broadcast_in_every_scope_at_any_length) {
    const int last = ranks - 1;
    const int roots[] = {last, master_of(me), master_of(last)};
    for (int count = 1; count <= 300001; count = (count * 500) + 1) {
        for (int way = 0; way < 5; ++way) {
            const int s = way % 3;
            long* values = stamps(count);
            if (way < 3) armci_msg_bcast_scope(scopes[s], values, count * 8, roots[s]);
            if (way == 3) armci_msg_brdcst(values, count * 8, last);
            if (way == 4) armci_msg_clus_brdcst(values, count * 8);
            const int source = in_scope(scopes[s], me) ? roots[s] : me;
            for (int i = 0; i < count; ++i) EXPECT(values[i] == stamp(source, i));
            free(values);
        }
    }
}

/* Across hosts a root does not wait for the others, so they may be several calls apart. */
TEST(broadcasts_in_a_row_keep_their_order) {
    for (int call = 0; call < 100; ++call) {
        const int root = call / 40 % ranks;
        int value = me == root ? call : -1;
        armci_msg_bcast(&value, sizeof value, root);
        EXPECT(value == call);
    }
}

TEST(messages_select_among_those_that_contribute) {
    struct {
        double key;
        int rank;
    } record = {-me, me};
    armci_msg_sel(&record, sizeof record, "min", ARMCI_DOUBLE, me % 2 == 0);
    EXPECT(record.rank == (ranks - 1) / 2 * 2 && record.key == -record.rank);
    int pair[] = {7, me};
    armci_msg_sel_scope(SCOPE_ALL, pair, sizeof pair, "max", ARMCI_INT, 0);
    EXPECT(pair[1] == me);
    armci_msg_sel_scope(SCOPE_NODE, pair, sizeof pair, "max", ARMCI_INT, 1);
    EXPECT(pair[1] == master_of(me));
}

TEST(messages_are_matched_by_sender_and_tag_in_order) {
    enum { LONG = 100000 };
    long* values = stamps(LONG);
    long* back = calloc(LONG, 8);
    int bytes = -1;
    armci_msg_snd(1, values, LONG * 8, next);
    armci_msg_snd(1, values + 5, 8, next);
    armci_msg_snd(2, NULL, 0, next);
    armci_msg_snd(3, &me, sizeof me, 0);
    armci_msg_rcv(2, back, 8, &bytes, previous);
    EXPECT(bytes == 0);
    armci_msg_rcv(1, back, LONG * 8, &bytes, previous);
    EXPECT(bytes == LONG * 8 && back[LONG - 1] == stamp(previous, LONG - 1));
    armci_msg_rcv(1, back, LONG * 8, &bytes, previous);
    EXPECT(bytes == 8 && back[0] == stamp(previous, 5));
    int heard = 0;
    for (int i = 0; me == 0 && i < ranks; ++i) {
        int sender = -1;
        EXPECT(armci_msg_rcvany(3, &sender, sizeof sender, &bytes) == sender);
        heard |= 1 << sender;
    }
    EXPECT(me != 0 || heard == (1 << ranks) - 1);
    free(back);
    free(values);
}

TEST(messages_climb_a_tree_of_each_scope) {
    const double began = armci_timer();
    for (int s = 0; s < 3; ++s) {
        int root = 0;
        int up = 0;
        int children[2];
        armci_msg_bintree(scopes[s], &root, &up, &children[0], &children[1]);
        int below = 1 << me;
        for (int i = 0; i < 2; ++i) {
            int theirs = 0;
            if (children[i] >= 0) armci_msg_rcv(s, &theirs, sizeof theirs, NULL, children[i]);
            below += theirs;
        }
        if (up >= 0) armci_msg_snd(s, &below, sizeof below, up);
        EXPECT((up >= 0) == (me != root && in_scope(scopes[s], me)));
        for (int rank = 0; me == root && rank < ranks; ++rank)
            EXPECT((below >> rank & 1) == in_scope(scopes[s], rank));
    }
    EXPECT(armci_timer() > began);
}
