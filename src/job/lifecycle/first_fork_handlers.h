/* libfarside-fork, whose only job is to register fork handlers before any other code runs. The
 * first to be registered prepare last, and run first in the child. */
#ifndef FARSIDE_FIRST_FORK_HANDLERS_H
#define FARSIDE_FIRST_FORK_HANDLERS_H

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-*): this is C */
struct farside_fork_handlers {
    void (*prepare)(void);
    void (*parent)(void);
    void (*child)(void);
};

__attribute__((visibility("default"))) void farside_set_first_fork_handlers(
    const struct farside_fork_handlers* handlers);
/* NOLINTEND(modernize-*) */

#ifdef __cplusplus
}
#endif

#endif
