/* ARMCI with the ABI of ARMCI-MPI 0.3.1. Link libfarside-armci-mpi. */
#ifndef FARSIDE_ARMCI_H
#define FARSIDE_ARMCI_H

#include <mpi.h>
#include <stdint.h> /* NOLINT(modernize-*) */

/* NOLINTBEGIN(modernize-*, performance-enum-size): it is C */
#define ARMCI_MPI 3

typedef struct armci_hdl_s {
    int ticket;
    int reserved;
} armci_hdl_t;

typedef struct {
    MPI_Comm comm;
    MPI_Comm reserved_comm;
    void* reserved;
    intptr_t id;
    int rank;
    int size;
} ARMCI_Group;

typedef struct {
    void** src_ptr_array;
    void** dst_ptr_array;
    int bytes;
    int ptr_array_len;
} armci_giov_t;

enum ARMCI_Rmw_e { ARMCI_FETCH_AND_ADD, ARMCI_FETCH_AND_ADD_LONG, ARMCI_SWAP, ARMCI_SWAP_LONG };
enum ARMCI_Acc_e {
    ARMCI_ACC_INT,
    ARMCI_ACC_LNG,
    ARMCI_ACC_FLT,
    ARMCI_ACC_DBL,
    ARMCI_ACC_CPL,
    ARMCI_ACC_DCP
};
enum armci_type_e { ARMCI_INT, ARMCI_LONG, ARMCI_LONG_LONG, ARMCI_FLOAT, ARMCI_DOUBLE };
enum armci_scope_e { SCOPE_ALL, SCOPE_NODE, SCOPE_MASTERS };
/* NOLINTEND(modernize-*, performance-enum-size) */

#define FARSIDE_ARMCI_FINALIZE_RESULT int

#include "farside/armci/interface.h"

#endif
