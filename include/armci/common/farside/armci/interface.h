/* Part of armci.h: what its two ABIs have in common. */
#ifndef FARSIDE_ARMCI_INTERFACE_H
#define FARSIDE_ARMCI_INTERFACE_H

/* NOLINTBEGIN(modernize-*): it is C */
#include <stdlib.h>

#define ARMCI_MAX_STRIDE_LEVEL 8
#define ARMCI_DOMAIN_SMP 0

typedef long armci_size_t;
typedef int armci_domain_t;

/* Memory that one rank has allocated. It may be sent to others as plain bytes. */
typedef struct armci_meminfo_ds {
    char* armci_addr;
    char* addr;
    size_t size;
    int cpid;
    long idlist[128];
} armci_meminfo_t;

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* A profiler may define the first name of each pair, and call the second. */
#define FARSIDE_ARMCI(R, name, parameters) \
    R ARMCI##name parameters;              \
    R PARMCI##name parameters;
#define FARSIDE_ARMCI_LOWER(R, name, parameters) \
    R armci##name parameters;                    \
    R parmci##name parameters;

/* clang-format off */

/* Starting and ending */
FARSIDE_ARMCI(int, _Init, (void))
FARSIDE_ARMCI(int, _Init_args, (int* argc, char*** argv))
FARSIDE_ARMCI(int, _Init_thread, (int requested))
FARSIDE_ARMCI(int, _Init_thread_comm, (int requested, MPI_Comm comm))
FARSIDE_ARMCI(int, _Init_mpi_comm, (MPI_Comm comm)) /* returns 1 on success */
FARSIDE_ARMCI(int, _Initialized, (void))
FARSIDE_ARMCI(FARSIDE_ARMCI_FINALIZE_RESULT, _Finalize, (void))
FARSIDE_ARMCI(void, _Cleanup, (void))
FARSIDE_ARMCI(void, _Error, (const char* message, int code))
void armci_msg_init(int* argc, char*** argv);
void armci_msg_finalize(void);
void armci_msg_abort(int code);
int armci_msg_me(void);
int armci_msg_nproc(void);
double armci_timer(void);

/* Memory */
FARSIDE_ARMCI(int, _Malloc, (void** pointers, armci_size_t bytes))
FARSIDE_ARMCI(int, _Malloc_memdev, (void** pointers, armci_size_t bytes, const char* device))
FARSIDE_ARMCI(int, _Malloc_group, (void** pointers, armci_size_t bytes, ARMCI_Group* group))
FARSIDE_ARMCI(int, _Malloc_group_memdev, (void** pointers, armci_size_t bytes, ARMCI_Group* group, const char* device))
FARSIDE_ARMCI(int, _Free, (void* mine))
FARSIDE_ARMCI(int, _Free_memdev, (void* mine))
FARSIDE_ARMCI(int, _Free_group, (void* mine, ARMCI_Group* group))
FARSIDE_ARMCI(void*, _Malloc_local, (armci_size_t bytes))
FARSIDE_ARMCI(int, _Free_local, (void* buffer))
FARSIDE_ARMCI(void, _Memget, (size_t bytes, armci_meminfo_t* info, int flags))
FARSIDE_ARMCI(void*, _Memat, (armci_meminfo_t* info, long offset))
FARSIDE_ARMCI(void, _Memdt, (armci_meminfo_t* info, long offset))
FARSIDE_ARMCI(void, _Memctl, (armci_meminfo_t* info))
FARSIDE_ARMCI(void, _Access_begin, (void* mine))
FARSIDE_ARMCI(void, _Access_end, (void* mine))
FARSIDE_ARMCI(void, _Set_shm_limit, (unsigned long bytes))
FARSIDE_ARMCI(int, _Uses_shm, (void))
FARSIDE_ARMCI(int, _Uses_shm_grp, (ARMCI_Group* group))

/* Transfers. Each of the first nine also has a non-blocking form, such as ARMCI_NbPut, which takes
 * a handle last. count[0] and the strides are in bytes. */
#define FARSIDE_ARMCI_TRANSFER(name, ...) \
    FARSIDE_ARMCI(int, _##name, (__VA_ARGS__)) FARSIDE_ARMCI(int, _Nb##name, (__VA_ARGS__, armci_hdl_t* handle))
#define FARSIDE_ARMCI_CONTIGUOUS void* src, void* dst, int bytes
#define FARSIDE_ARMCI_STRIDED void* src, int* src_strides, void* dst, int* dst_strides, int* count, int levels
FARSIDE_ARMCI_TRANSFER(Put, FARSIDE_ARMCI_CONTIGUOUS, int proc)
FARSIDE_ARMCI_TRANSFER(Get, FARSIDE_ARMCI_CONTIGUOUS, int proc)
FARSIDE_ARMCI_TRANSFER(Acc, int type, void* scale, FARSIDE_ARMCI_CONTIGUOUS, int proc)
FARSIDE_ARMCI_TRANSFER(PutS, FARSIDE_ARMCI_STRIDED, int proc)
FARSIDE_ARMCI_TRANSFER(GetS, FARSIDE_ARMCI_STRIDED, int proc)
FARSIDE_ARMCI_TRANSFER(AccS, int type, void* scale, FARSIDE_ARMCI_STRIDED, int proc)
FARSIDE_ARMCI_TRANSFER(PutV, armci_giov_t* vectors, int count, int proc)
FARSIDE_ARMCI_TRANSFER(GetV, armci_giov_t* vectors, int count, int proc)
FARSIDE_ARMCI_TRANSFER(AccV, int type, void* scale, armci_giov_t* vectors, int count, int proc)
FARSIDE_ARMCI(int, _Put_flag, (FARSIDE_ARMCI_CONTIGUOUS, int* flag, int value, int proc))
FARSIDE_ARMCI(int, _PutS_flag, (FARSIDE_ARMCI_STRIDED, int* flag, int value, int proc))
FARSIDE_ARMCI(int, _PutS_flag_dir, (FARSIDE_ARMCI_STRIDED, int* flag, int value, int proc))
FARSIDE_ARMCI(int, _Rmw, (int op, void* local, void* remote, int increment, int proc))

/* ARMCI_PutValueInt, ARMCI_NbPutValueInt, ARMCI_GetValueInt, and so on */
#define FARSIDE_ARMCI_VALUES(X) X(Int, int) X(Long, long) X(Float, float) X(Double, double)
#define FARSIDE_ARMCI_VALUE(Name, T) \
    FARSIDE_ARMCI_TRANSFER(PutValue##Name, T value, void* dst, int proc) FARSIDE_ARMCI(T, _GetValue##Name, (void* src, int proc))
FARSIDE_ARMCI_VALUES(FARSIDE_ARMCI_VALUE)

/* Local copies. "Write" packs strided memory into the buffer, and "read" unpacks it. */
FARSIDE_ARMCI(void, _Copy, (FARSIDE_ARMCI_CONTIGUOUS))
void armci_write_strided(void* memory, int levels, int* strides, int* count, char* buffer);
void armci_read_strided(void* memory, int levels, int* strides, int* count, char* buffer);

/* Completion */
FARSIDE_ARMCI(int, _Wait, (armci_hdl_t* handle))
FARSIDE_ARMCI(int, _Test, (armci_hdl_t* handle)) /* returns 0 if it is complete */
FARSIDE_ARMCI(int, _WaitProc, (int proc))
FARSIDE_ARMCI(int, _WaitAll, (void))
FARSIDE_ARMCI(void, _SET_AGGREGATE_HANDLE, (armci_hdl_t* handle))
FARSIDE_ARMCI(void, _UNSET_AGGREGATE_HANDLE, (armci_hdl_t* handle))
#ifndef ARMCI_INIT_HANDLE
FARSIDE_ARMCI(void, _INIT_HANDLE, (armci_hdl_t* handle))
#endif
FARSIDE_ARMCI(void, _Fence, (int proc))
FARSIDE_ARMCI(void, _AllFence, (void))
FARSIDE_ARMCI(void, _GroupFence, (ARMCI_Group* group))
FARSIDE_ARMCI(void, _Barrier, (void))
FARSIDE_ARMCI_LOWER(int, _notify, (int proc))
FARSIDE_ARMCI_LOWER(int, _notify_wait, (int proc, int* received))

/* Mutexes */
FARSIDE_ARMCI(int, _Create_mutexes, (int count))
FARSIDE_ARMCI(int, _Destroy_mutexes, (void))
FARSIDE_ARMCI(void, _Lock, (int mutex, int proc))
FARSIDE_ARMCI(void, _Unlock, (int mutex, int proc))

/* Groups */
FARSIDE_ARMCI(void, _Group_create, (int size, int* members, ARMCI_Group* group))
FARSIDE_ARMCI(void, _Group_create_child, (int size, int* members, ARMCI_Group* group, ARMCI_Group* parent))
FARSIDE_ARMCI(void, _Group_free, (ARMCI_Group* group))
FARSIDE_ARMCI(int, _Group_rank, (ARMCI_Group* group, int* rank))
FARSIDE_ARMCI(void, _Group_size, (ARMCI_Group* group, int* size))
FARSIDE_ARMCI(void, _Group_set_default, (ARMCI_Group* group))
FARSIDE_ARMCI(void, _Group_get_default, (ARMCI_Group* group))
FARSIDE_ARMCI(void, _Group_get_world, (ARMCI_Group* group))
FARSIDE_ARMCI(int, _Absolute_id, (ARMCI_Group* group, int rank))
MPI_Comm armci_group_comm(ARMCI_Group* group);

/* Nodes */
int armci_domain_count(armci_domain_t domain);
int armci_domain_my_id(armci_domain_t domain);
int armci_domain_id(armci_domain_t domain, int proc);
int armci_domain_same_id(armci_domain_t domain, int proc);
int armci_domain_nprocs(armci_domain_t domain, int node);
int armci_domain_glob_proc_id(armci_domain_t domain, int node, int index);
int armci_sameclusnode(int proc);
FARSIDE_ARMCI(int, _Same_node, (int proc))

/* Messages */
void armci_msg_snd(int tag, void* buffer, int bytes, int to);
void armci_msg_rcv(int tag, void* buffer, int room, int* bytes, int from);
int armci_msg_rcvany(int tag, void* buffer, int room, int* bytes);
void armci_msg_bintree(int scope, int* root, int* up, int* left, int* right);

/* Collectives */
FARSIDE_ARMCI_LOWER(void, _msg_barrier, (void))
FARSIDE_ARMCI_LOWER(void, _msg_group_barrier, (ARMCI_Group* group))
void armci_msg_bcast(void* buffer, int bytes, int root);
void armci_msg_brdcst(void* buffer, int bytes, int root);
void armci_msg_bcast_scope(int scope, void* buffer, int bytes, int root);
void armci_msg_group_bcast_scope(int scope, void* buffer, int bytes, int root, ARMCI_Group* group);
void armci_msg_clus_brdcst(void* buffer, int bytes);
void armci_grp_clus_brdcst(void* buffer, int bytes, int root, int members_on_node, ARMCI_Group* group);
void armci_msg_sel(void* record, int bytes, char* op, int type, int contribute);
void armci_msg_sel_scope(int scope, void* record, int bytes, char* op, int type, int contribute);
void armci_exchange_address(void** pointers, int count);
void armci_exchange_address_grp(void** pointers, int count, ARMCI_Group* group);
void armci_msg_reduce(void* values, int count, char* op, int type);
void armci_msg_reduce_scope(int scope, void* values, int count, char* op, int type);
void armci_msg_gop_scope(int scope, void* values, int count, char* op, int type);
void armci_msg_group_gop_scope(int scope, void* values, int count, char* op, int type, ARMCI_Group* group);

/* armci_msg_igop, armci_msg_clus_igop, armci_msg_group_igop, and so on */
#define FARSIDE_ARMCI_GOPS(X) X(igop, int) X(lgop, long) X(llgop, long long) X(fgop, float) X(dgop, double)
#define FARSIDE_ARMCI_GOP(gop, T)                              \
    void armci_msg_##gop(T* values, int count, char* op);      \
    void armci_msg_clus_##gop(T* values, int count, char* op); \
    void armci_msg_group_##gop(T* values, int count, char* op, ARMCI_Group* group);
FARSIDE_ARMCI_GOPS(FARSIDE_ARMCI_GOP)

/* clang-format on */

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
