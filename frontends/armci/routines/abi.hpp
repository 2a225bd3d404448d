#pragma once

#include <armci.h>

#include "armci/library.hpp"
#include "job/lifecycle/entry.hpp"

// This folder is compiled once with each armci.h. Only this file knows how the two differ.
namespace farside::armci {

#ifdef ARMCI_MPI

inline Ticket& ticket_in(armci_hdl_t& handle) { return handle.ticket; }
inline std::intptr_t id_in(const ARMCI_Group& handle) { return handle.id; }
inline ARMCI_Group handle_of(const Group& group) {
    return {group.communicator().get(),
            MPI_COMM_NULL,
            nullptr,
            group.id(),
            std::max(group.rank(), -1),
            static_cast<int>(group.members().size())};
}
// For the collectives that name none.
inline Group& implied_group() { return library().groups.world(); }

#else

inline Ticket& ticket_in(armci_hdl_t& handle) { return handle; }
inline std::intptr_t id_in(ARMCI_Group handle) { return handle; }
inline ARMCI_Group handle_of(const Group& group) { return group.id(); }
inline Group& implied_group() { return library().groups.default_group(); }

#endif

inline Group& group_of(const ARMCI_Group* handle) {
    return library().groups.find(id_in(*required(handle, "group")));
}

inline constexpr int success = 0;
// For a constant that we do not know.
inline constexpr const char* check_the_abi =
    "if it was compiled with another armci.h, link the other of libfarside-armci and "
    "libfarside-armci-mpi";

}  // namespace farside::armci

// The function `prefix`NAME, as an alias of `profiling_prefix`NAME that a profiler may replace.
#define PROFILED(Result, prefix, profiling_prefix, name, parameters, ...)           \
    ENTRY(Result, profiling_prefix##name, #prefix #name, parameters, , __VA_ARGS__) \
    extern "C" __attribute__((weak, alias(#profiling_prefix #name))) Result prefix##name parameters;

#define ROUTINE(Result, name, parameters, ...) \
    PROFILED(Result, ARMCI, PARMCI, name, parameters, __VA_ARGS__)
#define LOWER_ROUTINE(Result, name, parameters, ...) \
    PROFILED(Result, armci, parmci, name, parameters, __VA_ARGS__)
// One that has no profiling name.
#define UTILITY(Result, name, parameters, ...) ENTRY(Result, name, #name, parameters, , __VA_ARGS__)
