#include <complex.h>

#include "harness.h"

TEST(transfers_are_contiguous_at_every_size) {
    enum { LONGEST = 300000 };
    const Shared block = allocate(LONGEST * 8UL);
    long* values = stamps(LONGEST);
    long* back = calloc(LONGEST + 1, 8);
    for (int count = 0; count <= LONGEST; count = (count * 5) + 1) {
        armci_hdl_t handle;
        ARMCI_INIT_HANDLE(&handle);
        if (count % 2 == 0) {
            EXPECT(ARMCI_Put(values, block.on[next], count * 8, next) == 0);
            EXPECT(ARMCI_NbGet(block.on[next], back, count * 8, next, &handle) == 0);
            EXPECT(ARMCI_Wait(&handle) == 0);
        } else {
            EXPECT(ARMCI_NbPut(values, block.on[next], count * 8, next, &handle) == 0);
            while (ARMCI_Test(&handle) != 0) {
            }
            EXPECT(ARMCI_Get(block.on[next], back, count * 8, next) == 0);
        }
        EXPECT(memcmp(back, values, (size_t)count * 8) == 0 && back[count] == 0);
    }
    EXPECT(ARMCI_Put(NULL, NULL, 0, next) == 0);
    free(back);
    free(values);
    release(&block);
}

TEST(transfers_are_strided_at_eight_levels) {
    /* Bit i of an index is its place at level i, and the target spreads each level out by 3. */
    int count[9] = {8};
    int packed[8];
    int spread[8];
    for (int level = 0, stride = 16; level < 8; ++level, stride *= 3) {
        count[level + 1] = 2;
        packed[level] = 8 << level;
        spread[level] = stride;
    }
    const Shared block = allocate(3UL * (size_t)spread[7]);
    long* values = stamps(256);
    long back[256];
    ARMCI_PutS(values, packed, block.on[next], spread, count, 8, next);
    ARMCI_GetS(block.on[next], spread, back, packed, count, 8, next);
    EXPECT(memcmp(back, values, sizeof back) == 0);
    ARMCI_Barrier();
    for (int i = 0; i < 256; ++i) {
        int offset = 0;
        for (int level = 0; level < 8; ++level) offset += (i >> level & 1) * spread[level];
        EXPECT(((long*)block.on[me])[offset / 8] == stamp(previous, i));
    }
    armci_write_strided(block.on[me], 8, spread, count, (char*)back);
    EXPECT(back[255] == stamp(previous, 255));
    armci_read_strided(block.on[me], 8, spread, count, (char*)values);
    ARMCI_Copy((char*)block.on[me] + spread[7], back, 8);
    EXPECT(back[0] == stamp(me, 128));
    free(values);
    release(&block);
}

TEST(transfers_ignore_the_strides_of_single_and_empty_levels) {
    const Shared block = allocate(8);
    long value = 5;
    int nonsense[] = {-1, 0};
    ARMCI_PutS(&value, nonsense, block.on[next], nonsense, (int[]){8, 1, 1}, 2, next);
    ARMCI_PutS(NULL, nonsense, NULL, nonsense, (int[]){8, 0, 3}, 2, next);
    ARMCI_AccS(ARMCI_ACC_LNG, &value, &value, NULL, block.on[next], NULL, (int[]){8}, 0, next);
    EXPECT(ARMCI_GetValueLong(block.on[next], next) == 30);
    release(&block);
}

TEST(transfers_of_vectors_span_allocations) {
    const Shared first = allocate(80);
    const Shared second = allocate(80);
    long* values = stamps(4);
    long back[4] = {0};
    long two = 2;
    void* remote[] = {(long*)second.on[next] + 9, first.on[next], (long*)first.on[next] + 4};
    void* sources[] = {values, values + 1, values + 2};
    void* results[] = {back, back + 1, back + 2};
    armci_giov_t out[] = {
        {.src_ptr_array = sources, .dst_ptr_array = remote, .bytes = 8, .ptr_array_len = 2},
        {.bytes = 8, .ptr_array_len = 0},
        {.src_ptr_array = sources + 2,
         .dst_ptr_array = remote + 2,
         .bytes = 16,
         .ptr_array_len = 1}};
    armci_giov_t in[] = {
        {.src_ptr_array = remote, .dst_ptr_array = results, .bytes = 8, .ptr_array_len = 2},
        {.src_ptr_array = remote + 2,
         .dst_ptr_array = results + 2,
         .bytes = 16,
         .ptr_array_len = 1}};
    ARMCI_PutV(out, 3, next);
    ARMCI_AccV(ARMCI_ACC_LNG, &two, out, 3, next);
    ARMCI_GetV(in, 2, next);
    for (int i = 0; i < 4; ++i) EXPECT(back[i] == 3 * values[i]);
    ARMCI_NbPutV(out, 3, next, NULL);
    ARMCI_NbAccV(ARMCI_ACC_LNG, &two, out, 3, next, NULL);
    ARMCI_NbAccV(ARMCI_ACC_LNG, &two, out, 3, next, NULL);
    ARMCI_NbGetV(in, 2, next, NULL);
    ARMCI_WaitProc(next);
    for (int i = 0; i < 4; ++i) EXPECT(back[i] == 5 * values[i]);
    free(values);
    release(&first);
    release(&second);
}

#define CHECK_VALUES(Name, T)                                            \
    ARMCI_PutValue##Name((T)(me + 1), block.on[next], next);             \
    EXPECT(ARMCI_GetValue##Name(block.on[next], next) == (T)(me + 1));   \
    ARMCI_NbPutValue##Name((T)(-me - 2), block.on[next], next, &handle); \
    ARMCI_Wait(&handle);                                                 \
    EXPECT(ARMCI_GetValue##Name(block.on[next], next) == (T)(-me - 2));

TEST(transfers_of_values) {
    const Shared block = allocate(8);
    armci_hdl_t handle;
    CHECK_VALUES(Int, int)
    CHECK_VALUES(Long, long)
    CHECK_VALUES(Float, float)
    CHECK_VALUES(Double, double)
    release(&block);
}

/* All ranks add to the same elements of rank 0's at once, in three ways. The elements start half
 * an element in, as Global Arrays has complex ones, so that some lie across the edge of a lock. */
#define CHECK_ACCUMULATE(T, type, scale_value, lead)                                               \
    {                                                                                              \
        enum { ROWS = 90, ROW = 100, COUNT = ROWS * ROW, ROUNDS = 6 };                             \
        const Shared block = allocate((COUNT + 1) * sizeof(T));                                    \
        char* sums = (char*)block.on[0] + (lead);                                                  \
        static T values[COUNT];                                                                    \
        T scale = scale_value;                                                                     \
        for (int i = 0; i < COUNT; ++i) values[i] = (T)(i % 7) + scale;                            \
        int stride = ROW * sizeof(T);                                                              \
        int half[] = {stride / 2, ROWS};                                                           \
        for (int round = 0; round < ROUNDS; ++round) {                                             \
            ARMCI_Acc(type, &scale, values, sums, sizeof values, 0);                               \
            ARMCI_NbAcc(type, &scale, values, sums, sizeof values, 0, NULL);                       \
            ARMCI_AccS(type, &scale, values, &stride, sums, &stride, half, 1, 0);                  \
            ARMCI_NbAccS(type, &scale, values + (ROW / 2), &stride, sums + half[0], &stride, half, \
                         1, 0, NULL);                                                              \
        }                                                                                          \
        ARMCI_Barrier();                                                                           \
        for (size_t i = 0; me == 0 && i < COUNT; ++i) {                                            \
            T sum;                                                                                 \
            memcpy(&sum, sums + (i * sizeof sum), sizeof sum);                                     \
            EXPECT(sum == (T)(3 * ROUNDS * ranks) * scale * values[i]);                            \
        }                                                                                          \
        release(&block);                                                                           \
    }

TEST(transfers_accumulate_atomically_in_every_type){
    CHECK_ACCUMULATE(int, ARMCI_ACC_INT, -3, 0) CHECK_ACCUMULATE(long, ARMCI_ACC_LNG, 1L << 20, 0)
        CHECK_ACCUMULATE(long, ARMCI_ACC_LNG, 5, 4) CHECK_ACCUMULATE(float, ARMCI_ACC_FLT, 0.5F, 0)
            CHECK_ACCUMULATE(double, ARMCI_ACC_DBL, -0.25, 0)
                CHECK_ACCUMULATE(float complex, ARMCI_ACC_CPL, 2 + (3 * I), 4)
                    CHECK_ACCUMULATE(double complex, ARMCI_ACC_DCP, 2 - (3 * I), 8)}

TEST(transfers_have_handles_that_need_no_care) {
    enum { COUNT = 600, EACH = 3000 };
    const Shared block = allocate(EACH * 8UL);
    long* values = stamps(EACH);
    memcpy(block.on[me], values, EACH * 8UL);
    ARMCI_Barrier();
    static long back[COUNT][EACH];
    static armci_hdl_t handles[COUNT];
    memset(handles, 0x5a, sizeof handles);
    EXPECT(ARMCI_Wait(handles) == 0 && ARMCI_Test(handles) == 0);
    for (int i = 0; i < COUNT; ++i)
        ARMCI_NbGet(block.on[i % ranks], back[i], i % 100 == 99 ? EACH * 8 : 8, i % ranks,
                    &handles[i]);
    for (int i = COUNT - 1; i >= 0; --i) {
        const int last = i % 100 == 99 ? EACH - 1 : 0;
        ARMCI_Wait(&handles[i]);
        EXPECT(back[i][last] == stamp(i % ranks, last) && ARMCI_Test(&handles[i]) == 0);
    }

    for (int aggregate = 0; aggregate < 2; ++aggregate) {
        memset(back, 0, MOST_RANKS * sizeof back[0]);
        if (aggregate) ARMCI_SET_AGGREGATE_HANDLE(handles);
        /* This rank's own comes last, and is over at once. */
        for (int i = 1; i <= ranks; ++i) {
            const int rank = (me + i) % ranks;
            ARMCI_NbGet(block.on[rank], back[rank], EACH * 8, rank, aggregate ? handles : NULL);
        }
        EXPECT((aggregate ? ARMCI_Wait(handles) : ARMCI_WaitAll()) == 0);
        for (int rank = 0; rank < ranks; ++rank)
            EXPECT(back[rank][EACH - 1] == stamp(rank, EACH - 1));
    }
    ARMCI_UNSET_AGGREGATE_HANDLE(handles);
    free(values);
    release(&block);
}
