// Bindings to other languages, such as nvshmem4py, look routines up by name and pass structures in
// NVIDIA's layout, which is not ours. So they get these, as the default version of each name.

#include <farside/nvshmem/host.h>

#include <cstring>

namespace {

struct TheirConfig {
    int version;
    int contexts;
    nvshmemx_team_uniqueid_t id;
};

// Its other fields are set only through our own routines.
struct TheirAttributes {
    int version;
    void* mpi_comm;
};

class Config {
  public:
    Config(const void* given, long mask) : is_given_(given != nullptr && mask != 0) {
        const auto* const theirs = static_cast<const TheirConfig*>(given);
        if (is_given_) ours_ = {theirs->contexts, theirs->version, theirs->id};
    }
    nvshmem_team_config_t* get() { return is_given_ ? &ours_ : nullptr; }

  private:
    bool is_given_;
    nvshmem_team_config_t ours_{};
};

}  // namespace

#define FOR_BINDINGS(Result, name, parameters)                     \
    __asm__(".symver for_bindings_" #name ", " #name "@@NVSHMEM"); \
    extern "C" [[gnu::visibility("default")]] Result for_bindings_##name parameters

FOR_BINDINGS(int, nvshmem_team_split_strided,
             (nvshmem_team_t parent, int start, int stride, int size, const void* config, long mask,
              nvshmem_team_t* team)) {
    return nvshmem_team_split_strided(parent, start, stride, size, Config(config, mask).get(), mask,
                                      team);
}

FOR_BINDINGS(int, nvshmem_team_split_2d,
             (nvshmem_team_t parent, int xrange, const void* x_config, long x_mask,
              nvshmem_team_t* x_team, const void* y_config, long y_mask, nvshmem_team_t* y_team)) {
    return nvshmem_team_split_2d(parent, xrange, Config(x_config, x_mask).get(), x_mask, x_team,
                                 Config(y_config, y_mask).get(), y_mask, y_team);
}

FOR_BINDINGS(int, nvshmemx_team_init,
             (nvshmem_team_t * team, const void* config, long mask, int size, int rank)) {
    return nvshmemx_team_init(team, Config(config, mask).get(), mask, size, rank);
}

FOR_BINDINGS(void, nvshmem_team_get_config, (nvshmem_team_t team, void* config)) {
    nvshmem_team_config_t ours{};
    nvshmem_team_get_config(team, config == nullptr ? nullptr : &ours);
    if (config != nullptr) static_cast<TheirConfig*>(config)->contexts = ours.num_contexts;
}

FOR_BINDINGS(int, nvshmemx_hostlib_init_attr, (unsigned flags, nvshmemx_init_attr_t* attributes)) {
    if (flags != NVSHMEMX_INIT_WITH_MPI_COMM || attributes == nullptr)
        return nvshmemx_init_attr(flags, attributes);
    nvshmemx_init_attr_t ours = NVSHMEMX_INIT_ATTR_INITIALIZER;
    std::memcpy(static_cast<void*>(&ours.mpi_comm),
                reinterpret_cast<char*>(attributes) + offsetof(TheirAttributes, mpi_comm),
                sizeof ours.mpi_comm);
    return nvshmemx_init_attr(flags, &ours);
}
