// The routines that start and end the library.

#include <dlfcn.h>
#include <unistd.h>

#include <filesystem>

#include "job/bootstrap/unique_id.hpp"
#include "nvshmem/bootstrap/mpi_module.hpp"
#include "nvshmem/bootstrap/over_shmem.hpp"
#include "nvshmem/modules.hpp"
#include "nvshmem/process.hpp"
#include "nvshmem/proxy/alarm.hpp"
#include "os/program/shared_library.hpp"

namespace farside::nvshmem {
namespace {

static_assert(sizeof(nvshmemx_uniqueid_t) == job::unique_id_bytes);

std::unique_ptr<job::ProcessManager> manage_with_mpi(const void* comm) {
    if (comm == nullptr) throw Error("`mpi_comm` is a null pointer; point it at a communicator");
    Dl_info us{};
    ::dladdr(reinterpret_cast<void*>(&manage_with_mpi), &us);
    const auto module =
        std::filesystem::canonical(us.dli_fname).replace_filename("farside/nvshmem-mpi.so");
    decltype(&farside_manage_with_mpi) manage = nullptr;
    try {
        os::SharedLibrary(module).find("farside_manage_with_mpi", manage);
    } catch (const Error& error) {
        throw Error(Fault::unsupported, "{}; build Farside with MPI, or start from a unique id",
                    error.what());
    }
    return std::unique_ptr<job::ProcessManager>(manage(comm));
}

int init(unsigned flags, const nvshmemx_init_attr_t* attributes) {
    initialise([&]() -> std::unique_ptr<job::ProcessManager> {
        if (flags == 0) return nullptr;
        if (flags == NVSHMEMX_INIT_WITH_SHMEM) return manage_with_shmem();
        if (flags != NVSHMEMX_INIT_WITH_MPI_COMM && flags != NVSHMEMX_INIT_WITH_UNIQUEID)
            throw Error(
                "flags {} are not provided; use NVSHMEMX_INIT_WITH_MPI_COMM, _SHMEM or _UNIQUEID",
                flags);
        const nvshmemx_init_attr_t& given = *required(attributes, "attributes");
        if (flags == NVSHMEMX_INIT_WITH_MPI_COMM) return manage_with_mpi(given.mpi_comm);
        return job::use_unique_id(std::as_bytes(std::span(given.id.internal)), given.rank,
                                  given.ranks, Settings::read(environ));
    });
    return NVSHMEMX_SUCCESS;
}

// Every level is served by the same code.
int init_thread(int* provided) {
    *required(provided, "provided") = NVSHMEM_THREAD_MULTIPLE;
    return init(0, nullptr);
}

int status() {
    Library* const current = library_if_running();
    if (current == nullptr) return NVSHMEM_STATUS_NOT_INITIALIZED;
    return current->device_if_taken() == nullptr ? NVSHMEM_STATUS_IS_BOOTSTRAPPED
                                                 : NVSHMEM_STATUS_IS_INITIALIZED;
}

int get_unique_id(nvshmemx_uniqueid_t& id) {
    std::memcpy(id.internal, job::make_unique_id(Settings::read(environ)).data(),
                sizeof id.internal);
    return NVSHMEMX_SUCCESS;
}

int set_attributes(nvshmemx_init_attr_t* attributes, const nvshmemx_init_attr_t& values) {
    *required(attributes, "attributes") = values;
    return NVSHMEMX_SUCCESS;
}

// Bindings read it from where NVIDIA's layout has it, which is in place of the ranks.
int set_communicator(nvshmemx_init_attr_t* attributes, void* comm) {
    set_attributes(attributes, {comm, 0, 0, {}});
    std::memcpy(reinterpret_cast<char*>(attributes) + offsetof(nvshmemx_init_attr_t, rank),
                static_cast<void*>(&comm), sizeof comm);
    return NVSHMEMX_SUCCESS;
}

// Returns the address of a loaded module's state.
os::Bytes state_in(gpu::Image image, void* handle) {
    const gpu::Gpu::Current current(library().taken_device().heap().gpu());
    try {
        return gpu::find_variable(image, required(handle, "module"), "farside_nvshmem_state");
    } catch (const Error& error) {
        throw Error("{}; was the module compiled with Farside's nvshmem.h?", error.what());
    }
}

int add_module(gpu::Image image, void* handle) {
    library().device();
    return status_of([&] {
        Modules::all().add(state_in(image, handle));
        library().taken_device().inform_modules(true);
    });
}

int remove_module(gpu::Image image, void* handle) {
    if (library_if_running() == nullptr) return NVSHMEMX_SUCCESS;  // finalizing has done it
    return status_of([&] {
        if (!Modules::all().remove(state_in(image, handle).data()))
            throw Error("that module has not been initialised");
    });
}

}  // namespace
}  // namespace farside::nvshmem

using namespace farside::nvshmem;

NVSHMEM_ROUTINE(void, nvshmem_init, (), void(init(0, nullptr)))
NVSHMEM_ROUTINE(int, nvshmem_init_thread, (int /*requested*/, int* provided), init_thread(provided))
NVSHMEM_ROUTINE(int, nvshmemx_init_attr, (unsigned flags, nvshmemx_init_attr_t* attributes),
                init(flags, attributes))
NVSHMEM_ROUTINE(int, nvshmemx_set_attr_mpi_comm_args,
                (void* mpi_comm, nvshmemx_init_attr_t* attributes),
                set_communicator(attributes, mpi_comm))
NVSHMEM_ROUTINE(int, nvshmemx_set_attr_uniqueid_args,
                (int rank, int ranks, const nvshmemx_uniqueid_t* id,
                 nvshmemx_init_attr_t* attributes),
                set_attributes(attributes, {nullptr, rank, ranks, *required(id, "id")}))
NVSHMEM_ROUTINE(int, nvshmemx_get_uniqueid, (nvshmemx_uniqueid_t * id),
                get_unique_id(*required(id, "id")))
NVSHMEM_ROUTINE(int, nvshmemx_init_status, (), status())
NVSHMEM_ROUTINE(void, nvshmem_query_thread, (int* provided),
                void(*required(provided, "provided") = NVSHMEM_THREAD_MULTIPLE))
NVSHMEM_ROUTINE(void, nvshmem_finalize, (), finalize())
NVSHMEM_ROUTINE(void, nvshmemx_hostlib_finalize, (), finalize())

using farside::gpu::Image;
NVSHMEM_ROUTINE(int, nvshmemx_cumodule_init, (CUmod_st * module), add_module(Image::module, module))
NVSHMEM_ROUTINE(int, nvshmemx_cumodule_finalize, (CUmod_st * module),
                remove_module(Image::module, module))
NVSHMEM_ROUTINE(int, nvshmemx_culibrary_init, (CUlib_st * library),
                add_module(Image::library, library))
NVSHMEM_ROUTINE(int, nvshmemx_culibrary_finalize, (CUlib_st * library),
                remove_module(Image::library, library))

ENTRY(void, farside_nvshmem_add_module, "loading", (int version, farside_nvshmem_upload upload), ,
      Modules::all().add(version, upload))
ENTRY(void, farside_nvshmem_remove_module, "unloading", (farside_nvshmem_upload upload), ,
      Modules::all().remove(upload))
SERVICE(void, prepare, (const char* routine), void(library().device()))

void farside_nvshmem_exit(const char* /*routine*/, int status) { exit_globally(status); }

void farside_nvshmem_fail(const char* routine, const char* cause) {
    farside::lifecycle::current_routine = routine;
    farside::lifecycle::fail(farside::Error("{}", cause));
}
