/* Every rank runs every test, between barriers. The first failure ends the job. These tests are in
 * C, as ARMCI's callers are, and are built once for each ABI. */
#ifndef ARMCI_HARNESS_H
#define ARMCI_HARNESS_H

#include <armci.h>
#include <message.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_RANKS = 16 };
extern int me, ranks, next, previous;

_Noreturn void fail_test(const char* file, int line, const char* condition);
#define EXPECT(condition) ((condition) ? (void)0 : fail_test(__FILE__, __LINE__, #condition))

void add_test(const char* name, void (*run)(void));
#define TEST(name)                                                                       \
    static void name(void);                                                              \
    __attribute__((constructor)) static void add_##name(void) { add_test(#name, name); } \
    static void name(void)

/* Zeroed memory on every rank. */
typedef struct {
    void* on[MOST_RANKS];
} Shared;
Shared allocate(size_t bytes);
void release(const Shared* shared);

/* Differs from rank to rank and from index to index, and is never 0. */
static inline long stamp(int rank, long index) { return (rank * 1000003L) + index + 1; }
/* So many of this rank's, to be freed. */
long* stamps(int count);

/* Every second rank, from the last one down. Returns how many. */
int create_reversed_half(ARMCI_Group* group);
static inline int in_reversed_half(int rank) { return (ranks - 1 - rank) % 2 == 0; }

#endif
