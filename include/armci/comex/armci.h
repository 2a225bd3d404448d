/* ARMCI with ComEx's ABI, which Global Arrays and NWChem use by default. Link libfarside-armci. */
#ifndef FARSIDE_ARMCI_H
#define FARSIDE_ARMCI_H

#include <mpi.h>

/* NOLINTBEGIN(modernize-*): it is C */
typedef int armci_hdl_t;
typedef int ARMCI_Group;

typedef struct {
    void** src_ptr_array;
    void** dst_ptr_array;
    int ptr_array_len;
    int bytes;
} armci_giov_t;

#define ARMCI_SWAP 10
#define ARMCI_SWAP_LONG 11
#define ARMCI_FETCH_AND_ADD 12
#define ARMCI_FETCH_AND_ADD_LONG 13

#define ARMCI_ACC_INT 37
#define ARMCI_ACC_DBL 38
#define ARMCI_ACC_FLT 39
#define ARMCI_ACC_CPL 40
#define ARMCI_ACC_DCP 41
#define ARMCI_ACC_LNG 42

#define ARMCI_INT (-99)
#define ARMCI_LONG (-101)
#define ARMCI_LONG_LONG (-102)
#define ARMCI_FLOAT (-306)
#define ARMCI_DOUBLE (-307)

#define SCOPE_ALL 333
#define SCOPE_NODE 337
#define SCOPE_MASTERS 339
/* NOLINTEND(modernize-*) */

#define ARMCI_INIT_HANDLE(handle) ((void)(*(handle) = 0))
#define FARSIDE_ARMCI_FINALIZE_RESULT void

#include "farside/armci/interface.h"

#endif
