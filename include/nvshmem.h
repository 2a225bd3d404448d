// NVSHMEM's interface, for C++17 and CUDA. docs/nvshmem.md lists the routines.
#pragma once

#include "farside/nvshmem/routines.h"
