// Transfers, their completion, and mutexes.

#include <cstring>

#include "armci/routines/abi.hpp"
#include "base/error.hpp"

namespace farside::armci {
namespace {

using Result = Transfers::Result;

Motion accumulate(int type, const void* scale) {
    using enum Factor::Type;
    switch (type) {
        case ARMCI_ACC_INT:
            return Motion::accumulate(int32, scale);
        case ARMCI_ACC_LNG:
            return Motion::accumulate(int64, scale);
        case ARMCI_ACC_FLT:
            return Motion::accumulate(real, scale);
        case ARMCI_ACC_DBL:
            return Motion::accumulate(real_double, scale);
        case ARMCI_ACC_CPL:
            return Motion::accumulate(complex, scale);
        case ARMCI_ACC_DCP:
            return Motion::accumulate(complex_double, scale);
        default:
            throw Error("{} is not an ARMCI_ACC_ type; {}", type, check_the_abi);
    }
}

Result contiguous(const Motion& motion, void* src, void* dst, int bytes, int proc) {
    return library().transfers.start(motion, proc, src, dst, as_size(bytes, "bytes"));
}

Result strided(const Motion& motion, void* src, const int* src_strides, void* dst,
               const int* dst_strides, const int* count, int levels, int proc) {
    return library().transfers.start(motion, proc, src, dst,
                                     Patch(src_strides, dst_strides, count, levels));
}

Result vectored(const Motion& motion, const armci_giov_t* given, int count, int proc) {
    std::vector<Vector> vectors;
    for (const armci_giov_t& each : as_array(given, as_size(count, "count"), "vectors")) {
        const std::size_t pieces = as_size(each.ptr_array_len, "ptr_array_len");
        vectors.push_back({as_array(each.src_ptr_array, pieces, "src_ptr_array"),
                           as_array(each.dst_ptr_array, pieces, "dst_ptr_array"),
                           as_size(each.bytes, "bytes")});
    }
    return library().transfers.start(motion, proc, vectors);
}

int finish(const Result& request) {
    if (request) request->wait();
    return success;
}

int keep(Result request, armci_hdl_t* handle) {
    library().requests.add(handle == nullptr ? nullptr : &ticket_in(*handle), request);
    return success;
}

int finish_with_flag(const Result& request, int* flag, int value, int proc) {
    library().transfers.set_flag(proc, flag, value);
    return finish(request);
}

// It blocks, since the value is about to go.
template <typename T>
Result put_value(T value, void* dst, int proc) {
    finish(contiguous(Motion::put(), &value, dst, sizeof value, proc));
    return std::nullopt;
}

template <typename T>
T get_value(void* src, int proc) {
    T value{};
    finish(contiguous(Motion::get(), src, &value, sizeof value, proc));
    return value;
}

int read_modify_write(int op, void* local, void* remote, int increment, int proc) {
    const bool swaps = op == ARMCI_SWAP || op == ARMCI_SWAP_LONG;
    const bool is_long = op == ARMCI_SWAP_LONG || op == ARMCI_FETCH_AND_ADD_LONG;
    if (!swaps && !is_long && op != ARMCI_FETCH_AND_ADD)
        throw Error("{} is not an ARMCI_SWAP or ARMCI_FETCH_AND_ADD operation; {}", op,
                    check_the_abi);
    required(local, "local");
    long operand = increment;
    if (swaps) operand = is_long ? *static_cast<long*>(local) : *static_cast<int*>(local);
    library().transfers.update(proc, remote,
                               {swaps ? AtomicOp::swap : AtomicOp::add,
                                static_cast<std::uint8_t>(is_long ? sizeof(long) : sizeof(int)),
                                static_cast<std::uint64_t>(operand)},
                               local);
    return success;
}

void copy(const Patch& patch, void* to, void* from) {
    patch.copy(as_bytes(to, patch.row_bytes(), "the destination").data(),
               as_bytes(from, patch.row_bytes(), "the source").data());
}

Ticket& ticket_of(armci_hdl_t* handle) { return ticket_in(*required(handle, "handle")); }

int checked(int rank) { return static_cast<int>(library().directory.check_rank(rank)); }

int notify(int proc) {
    library().links.flush(checked(proc));
    return library().mailbox.notify(proc);
}

int await_notification(int proc, int* received) {
    const int count = library().mailbox.await_notification(checked(proc));
    if (received != nullptr) *received = count;
    return count;
}

// What it guarded must be complete before the next holder looks.
void unlock(int mutex, int proc) {
    library().links.flush_all();
    library().mutexes.unlock(mutex, proc);
}

}  // namespace
}  // namespace farside::armci

using namespace farside::armci;

#define UNWRAP(...) __VA_ARGS__
// ARMCI_NAME and ARMCI_NbNAME.
#define TRANSFER(name, parameters, ...)                    \
    ROUTINE(int, _##name, parameters, finish(__VA_ARGS__)) \
    ROUTINE(int, _Nb##name, (UNWRAP parameters, armci_hdl_t * handle), keep(__VA_ARGS__, handle))
#define STRIDED src, src_strides, dst, dst_strides, count, levels, proc

TRANSFER(Put, (FARSIDE_ARMCI_CONTIGUOUS, int proc),
         contiguous(Motion::put(), src, dst, bytes, proc))
TRANSFER(Get, (FARSIDE_ARMCI_CONTIGUOUS, int proc),
         contiguous(Motion::get(), src, dst, bytes, proc))
TRANSFER(Acc, (int type, void* scale, FARSIDE_ARMCI_CONTIGUOUS, int proc),
         contiguous(accumulate(type, scale), src, dst, bytes, proc))
TRANSFER(PutS, (FARSIDE_ARMCI_STRIDED, int proc), strided(Motion::put(), STRIDED))
TRANSFER(GetS, (FARSIDE_ARMCI_STRIDED, int proc), strided(Motion::get(), STRIDED))
TRANSFER(AccS, (int type, void* scale, FARSIDE_ARMCI_STRIDED, int proc),
         strided(accumulate(type, scale), STRIDED))
TRANSFER(PutV, (armci_giov_t * vectors, int count, int proc),
         vectored(Motion::put(), vectors, count, proc))
TRANSFER(GetV, (armci_giov_t * vectors, int count, int proc),
         vectored(Motion::get(), vectors, count, proc))
TRANSFER(AccV, (int type, void* scale, armci_giov_t* vectors, int count, int proc),
         vectored(accumulate(type, scale), vectors, count, proc))

ROUTINE(int, _Put_flag, (FARSIDE_ARMCI_CONTIGUOUS, int* flag, int value, int proc),
        finish_with_flag(contiguous(Motion::put(), src, dst, bytes, proc), flag, value, proc))
ROUTINE(int, _PutS_flag, (FARSIDE_ARMCI_STRIDED, int* flag, int value, int proc),
        finish_with_flag(strided(Motion::put(), STRIDED), flag, value, proc))
ROUTINE(int, _PutS_flag_dir, (FARSIDE_ARMCI_STRIDED, int* flag, int value, int proc),
        finish_with_flag(strided(Motion::put(), STRIDED), flag, value, proc))
ROUTINE(int, _Rmw, (int op, void* local, void* remote, int increment, int proc),
        read_modify_write(op, local, remote, increment, proc))

#define VALUE(Name, T)                                                                    \
    TRANSFER(PutValue##Name, (T value, void* dst, int proc), put_value(value, dst, proc)) \
    ROUTINE(T, _GetValue##Name, (void* src, int proc), get_value<T>(src, proc))
FARSIDE_ARMCI_VALUES(VALUE)

ROUTINE(void, _Copy, (FARSIDE_ARMCI_CONTIGUOUS), copy(Patch(as_size(bytes, "bytes")), dst, src))
UTILITY(void, armci_write_strided,
        (void* memory, int levels, int* strides, int* count, char* buffer),
        copy(Patch::packing(strides, count, levels), buffer, memory))
UTILITY(void, armci_read_strided,
        (void* memory, int levels, int* strides, int* count, char* buffer),
        copy(Patch::unpacking(strides, count, levels), memory, buffer))

ROUTINE(int, _Wait, (armci_hdl_t * handle), (library().requests.wait(ticket_of(handle)), success))
ROUTINE(int, _Test, (armci_hdl_t * handle), !library().requests.test(ticket_of(handle)))
ROUTINE(int, _WaitProc, (int proc), (library().requests.wait_for_rank(checked(proc)), success))
ROUTINE(int, _WaitAll, (), (library().requests.wait_for_all(), success))
ROUTINE(void, _SET_AGGREGATE_HANDLE, (armci_hdl_t * handle),
        library().requests.set_aggregate(ticket_of(handle), true))
ROUTINE(void, _UNSET_AGGREGATE_HANDLE, (armci_hdl_t * handle),
        library().requests.set_aggregate(ticket_of(handle), false))
#ifndef ARMCI_INIT_HANDLE
ROUTINE(void, _INIT_HANDLE, (armci_hdl_t * handle), void(*required(handle, "handle") = {}))
#endif

ROUTINE(void, _Fence, (int proc), library().links.flush(checked(proc)))
ROUTINE(void, _AllFence, (), library().links.flush_all())
// Global Arrays passes a number of its own for the group, so this covers every rank.
ROUTINE(void, _GroupFence, (ARMCI_Group* /*group*/), library().links.flush_all())
LOWER_ROUTINE(int, _notify, (int proc), notify(proc))
LOWER_ROUTINE(int, _notify_wait, (int proc, int* received), await_notification(proc, received))

ROUTINE(int, _Create_mutexes, (int count),
        (library().mutexes.create(as_size(count, "count")), success))
ROUTINE(int, _Destroy_mutexes, (), (library().mutexes.destroy(), success))
ROUTINE(void, _Lock, (int mutex, int proc), library().mutexes.lock(mutex, proc))
ROUTINE(void, _Unlock, (int mutex, int proc), unlock(mutex, proc))
