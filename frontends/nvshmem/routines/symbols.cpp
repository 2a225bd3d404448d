// The headers' routines for the host, as symbols.

#define FARSIDE_NVSHMEM_LINKAGE extern "C" __attribute__((visibility("default")))
#include <nvshmem.h>
