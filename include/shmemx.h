/* The specification requires this header. Farside has no extensions. */
#include "shmem.h"
