// nvshmem.h declares the extensions too.
#include "nvshmem.h"
