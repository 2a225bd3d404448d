#ifndef ARMCI_HOSTS_H
#define ARMCI_HOSTS_H

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

/* HOSTS, if it is set, has a letter for each rank, which names the network namespace that it moves
 * to. MPI keeps the connections that it has, so only Farside sees the move. Returns 0 if it fails.
 */
static inline int move_to_host(int rank) {
    const char* hosts = getenv("HOSTS");
    if (hosts == NULL) return 1;
    char path[] = "/run/netns/?";
    path[sizeof path - 2] = hosts[rank];
    const int host = open(path, O_RDONLY | O_CLOEXEC);
    return host >= 0 && setns(host, CLONE_NEWNET) == 0 && close(host) == 0;
}

#endif
