#include "first_fork_handlers.h"

#include <pthread.h>

static const struct farside_fork_handlers* current;

void farside_set_first_fork_handlers(const struct farside_fork_handlers* handlers) {
    current = handlers;
}

static void prepare(void) {
    if (current) current->prepare();
}

static void parent(void) {
    if (current) current->parent();
}

static void child(void) {
    if (current) current->child();
}

/* The linker's `-z initfirst` puts this before even the C library's constructors. */
__attribute__((constructor)) static void register_first(void) {
    pthread_atfork(prepare, parent, child);
}
