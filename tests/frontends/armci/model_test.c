/* Random transfers on one rank's memory, with no fence between them, against a local model. Their
 * sizes mix the protocols, and each must see those before it. */

#include "harness.h"

enum { WORDS = 40000, STEPS = 400, IN_FLIGHT = 8 };

static unsigned long seed;
static int below(int end) {
    seed = (seed * 6364136223846793005UL) + 1442695040888963407UL;
    return (int)((seed >> 33) % (unsigned long)end);
}

/* In words. The local side is packed. */
typedef struct {
    int start, row, rows, planes, row_stride, plane_stride;
} Shape;

static Shape any_shape(void) {
    Shape shape = {
        .row = 1 + below(below(2) ? 20 : 5000), .rows = 1 + below(3), .planes = 1 + below(2)};
    if (shape.row < 20) shape.rows = 1 + below(300);
    shape.row_stride = shape.row + (below(2) * below(30));
    shape.plane_stride = (shape.rows * shape.row_stride) + below(30);
    shape.start = below(WORDS - (shape.planes * shape.plane_stride));
    return shape;
}

static int words_in(const Shape* shape) { return shape->row * shape->rows * shape->planes; }

static int place_of(const Shape* shape, int word) {
    const int row = word / shape->row;
    return shape->start + (row / shape->rows * shape->plane_stride) +
           (row % shape->rows * shape->row_stride) + (word % shape->row);
}

typedef struct {
    armci_hdl_t handle;
    int words; /* that a get has yet to bring */
    long buffer[WORDS];
    long expected[WORDS];
} Slot;

static void finish(Slot* slot) {
    ARMCI_Wait(&slot->handle);
    EXPECT(memcmp(slot->buffer, slot->expected, (size_t)slot->words * 8) == 0);
    slot->words = 0;
}

static void start_any(Slot* slot, long* remote, long* model) {
    const Shape shape = any_shape();
    int count[] = {shape.row * 8, shape.rows, shape.planes};
    int packed[] = {shape.row * 8, shape.row * shape.rows * 8};
    int spread[] = {shape.row_stride * 8, shape.plane_stride * 8};
    long scale = 3;
    const int kind = below(3);
    for (int i = 0; i < words_in(&shape); ++i) {
        long* word = &model[place_of(&shape, i)];
        slot->buffer[i] = below(1000);
        slot->expected[i] = *word;
        if (kind == 0) *word = slot->buffer[i];
        if (kind == 1) *word += scale * slot->buffer[i];
    }
    long* first = remote + shape.start;
    if (kind == 0) {
        ARMCI_NbPutS(slot->buffer, packed, first, spread, count, 2, next, &slot->handle);
    } else if (kind == 1) {
        ARMCI_NbAccS(ARMCI_ACC_LNG, &scale, slot->buffer, packed, first, spread, count, 2, next,
                     &slot->handle);
    } else {
        ARMCI_NbGetS(first, spread, slot->buffer, packed, count, 2, next, &slot->handle);
        slot->words = words_in(&shape);
    }
    if (below(4) == 0) {
        long old = 0;
        ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &old, first, 1, next);
        EXPECT(old == model[shape.start]++);
    }
}

TEST(model_agrees_with_random_transfers) {
    static Slot slots[IN_FLIGHT];
    static long model[WORDS];
    const Shared block = allocate(sizeof model);
    seed = (unsigned long)me;
    for (int step = 0; step < STEPS; ++step) {
        Slot* slot = &slots[below(IN_FLIGHT)];
        finish(slot);
        start_any(slot, block.on[next], model);
    }
    for (int i = 0; i < IN_FLIGHT; ++i) finish(&slots[i]);
    ARMCI_Get(block.on[next], slots[0].buffer, sizeof model, next);
    EXPECT(memcmp(slots[0].buffer, model, sizeof model) == 0);
    release(&block);
}
