#include "transport/ofi/libfabric.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "os/program/shared_library.hpp"

namespace farside::ofi {

Libfabric::Libfabric(const std::string& file) {
    try {
        const os::SharedLibrary library(file);
        decltype(&fi_version) get_version = nullptr;
        library.find("fi_version", get_version);
        library.find("fi_getinfo", getinfo);
        library.find("fi_freeinfo", freeinfo);
        library.find("fi_dupinfo", dupinfo);
        library.find("fi_fabric", fabric);
        library.find("fi_strerror", strerror);
        version = get_version();
    } catch (const Error& error) {
        throw Error(Fault::unsupported, "{}; install libfabric, or set FARSIDE_LIBFABRIC",
                    error.what());
    }
    if (version < FI_VERSION(1, 11)) {
        throw Error(Fault::unsupported, "{} is libfabric {}.{}; install 1.11 or later", file,
                    FI_MAJOR(version), FI_MINOR(version));
    }
    api = std::min(version, later::dma_buf_api);
}

std::string Libfabric::describe(long error) const {
    return strerror(static_cast<int>(std::abs(error)));
}

void Libfabric::check(long result, const char* step) const {
    if (result != 0) throw Error(Fault::no_resources, "cannot {}: {}", step, describe(result));
}

}  // namespace farside::ofi
