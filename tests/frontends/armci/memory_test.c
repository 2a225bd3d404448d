#include <dirent.h>

#include "harness.h"

static int longs_of(int rank) { return rank % 3 == 1 ? 0 : 1 + (rank * 3000); }

/* Each member fills the block of the one after it. */
static void fill_neighbours(void** blocks, int size, int rank, int after, int before) {
    const int count = longs_of((rank + 1) % size);
    long* values = stamps(count + 1);
    for (int i = 0; i < size; ++i) EXPECT((blocks[i] == NULL) == (longs_of(i) == 0));
    ARMCI_Put(values, blocks[(rank + 1) % size], count * 8, after);
    ARMCI_Fence(after);
    armci_notify(after);
    armci_notify_wait(before, NULL);
    for (int i = 0; i < longs_of(rank); ++i) EXPECT(((long*)blocks[rank])[i] == stamp(before, i));
    free(values);
}

TEST(memory_has_any_size_on_each_rank) {
    void* blocks[MOST_RANKS];
    EXPECT(ARMCI_Malloc(blocks, longs_of(me) * 8L) == 0);
    fill_neighbours(blocks, ranks, me, next, previous);
    EXPECT(ARMCI_Free(blocks[me]) == 0);
    EXPECT(ARMCI_Malloc_memdev(blocks, longs_of(me) * 8L, "dram") == 0);
    fill_neighbours(blocks, ranks, me, next, previous);
    EXPECT(ARMCI_Free_memdev(blocks[me]) == 0);
}

TEST(memory_of_a_group_is_in_its_order) {
    ARMCI_Group group;
    const int size = create_reversed_half(&group);
    int rank = 0;
    for (int round = 0; round < 2 && ARMCI_Group_rank(&group, &rank) == 0; ++round) {
        void* blocks[MOST_RANKS];
        const long bytes = longs_of(rank) * 8L;
        EXPECT((round == 0 ? ARMCI_Malloc_group(blocks, bytes, &group)
                           : ARMCI_Malloc_group_memdev(blocks, bytes, &group, "dram")) == 0);
        fill_neighbours(blocks, size, rank, ARMCI_Absolute_id(&group, (rank + 1) % size),
                        ARMCI_Absolute_id(&group, (rank + size - 1) % size));
        EXPECT(ARMCI_Free_group(blocks[rank], &group) == 0);
    }
    EXPECT(ARMCI_Uses_shm() && ARMCI_Uses_shm_grp(&group));
    ARMCI_Group_free(&group);
}

TEST(memory_has_one_address_for_all_and_is_shared_within_a_node) {
    const Shared block = allocate(sizeof(long));
    void* told[MOST_RANKS];
    told[me] = block.on[me];
    armci_exchange_address(told, ranks);
    ARMCI_Access_begin(block.on[me]);
    *(long*)block.on[me] = stamp(me, 0);
    ARMCI_Access_end(block.on[me]);
    ARMCI_Barrier();
    for (int rank = 0; rank < ranks; ++rank) {
        EXPECT(told[rank] == block.on[rank]);
        if (ARMCI_Same_node(rank)) EXPECT(*(long*)block.on[rank] == stamp(rank, 0));
    }
    release(&block);
}

static int count_descriptors(void) {
    int count = 0;
    DIR* folder = opendir("/proc/self/fd");
    EXPECT(folder != NULL);
    while (readdir(folder) != NULL) ++count;
    closedir(folder);
    return count;
}

static int count_mappings(void) {
    int count = 0;
    FILE* maps = fopen("/proc/self/maps", "r");
    EXPECT(maps != NULL);
    for (int letter = 0; (letter = fgetc(maps)) != EOF;) count += letter == '\n';
    fclose(maps);
    return count;
}

TEST(memory_in_thousands_of_blocks_costs_no_descriptors_or_mappings) {
    enum { COUNT = 2000, FOR_CONNECTIONS = 8 * MOST_RANKS };
    static Shared blocks[COUNT];
    const int descriptors = count_descriptors();
    const int mappings = count_mappings();
    for (int i = 0; i < COUNT; ++i)
        EXPECT(ARMCI_Malloc(blocks[i].on, i % 50 == 0 ? 20000 : 8 + (i * (me + 1) % 200)) == 0);
    for (int i = 0; i < COUNT; ++i) ARMCI_PutValueLong(stamp(me, i), blocks[i].on[next], next);
    ARMCI_Barrier();
    EXPECT(count_descriptors() < descriptors + FOR_CONNECTIONS);
    EXPECT(count_mappings() < mappings + FOR_CONNECTIONS);
    for (int turn = 0; turn < COUNT; ++turn) {
        const int i = turn * 7 % COUNT;
        EXPECT(*(long*)blocks[i].on[me] == stamp(previous, i));
        release(&blocks[i]);
    }
}

TEST(memory_that_one_rank_lacks_fails_on_all) {
    void* blocks[MOST_RANKS];
    ARMCI_Set_shm_limit(1);
    EXPECT(ARMCI_Malloc(blocks, me == ranks - 1 ? 1L << 60 : 100000) != 0);
    for (int rank = 0; rank < ranks; ++rank) EXPECT(blocks[rank] == NULL);
}

TEST(memory_that_is_used_again_has_new_keys) {
    enum { COUNT = 8000 };
    long* values = stamps(COUNT + 9);
    for (int round = 0; round < 10; ++round) {
        const Shared block = allocate((COUNT + (size_t)round) * 8);
        ARMCI_Put(values + round, block.on[next], COUNT * 8, next);
        ARMCI_Barrier();
        EXPECT(((long*)block.on[me])[COUNT - 1] == stamp(previous, COUNT - 1 + round));
        release(&block);
    }
    free(values);
}

TEST(memory_of_one_rank_is_reached_by_those_it_tells) {
    enum { COUNT = 5000 };
    armci_meminfo_t mine;
    armci_meminfo_t theirs;
    ARMCI_Memget(COUNT * 8UL, &mine, 0);
    armci_msg_snd(1, &mine, sizeof mine, previous);
    armci_msg_rcv(1, &theirs, sizeof theirs, NULL, next);
    long* local = ARMCI_Malloc_local(COUNT * 8L);
    for (int i = 0; i < COUNT; ++i) local[i] = stamp(me, i);
    ARMCI_Put(local, ARMCI_Memat(&theirs, 0), COUNT * 8, next);
    ARMCI_Memdt(&theirs, 0);
    armci_msg_barrier();
    for (int i = 0; i < COUNT; ++i) EXPECT(((long*)mine.addr)[i] == stamp(previous, i));
    ARMCI_Memctl(&mine);
    EXPECT(mine.addr == NULL && ARMCI_Free_local(local) == 0);
}

TEST(memory_that_is_detached_late_leaves_its_successor_alone) {
    armci_meminfo_t mine;
    armci_meminfo_t theirs;
    ARMCI_Memget(8, &mine, 0);
    armci_msg_snd(1, &mine, sizeof mine, previous);
    armci_msg_rcv(1, &theirs, sizeof theirs, NULL, MPI_ANY_SOURCE);
    ARMCI_Memat(&theirs, 0);
    ARMCI_Memctl(&mine);
    ARMCI_Memdt(&mine, 0);
    const Shared block = allocate(8);
    ARMCI_Memdt(&theirs, 0);
    EXPECT(ARMCI_GetValueLong(block.on[next], next) == 0);
    release(&block);
}
