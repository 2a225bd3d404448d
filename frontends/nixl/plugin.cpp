// What NIXL finds in libplugin_FARSIDE.so.

#include "base/log.hpp"
#include "nixl/backend.hpp"

namespace farside::nixl {
namespace {

BackendInterface* create_backend(const Setup* setup) {
    try {
        return new Backend(*setup);
    } catch (const std::exception& error) {
        log("NIXL agent {:?}: {}", setup->agent, error.what());
        return nullptr;
    }
}

constinit Plugin plugin{1,
                        create_backend,
                        [](BackendInterface* backend) { delete backend; },
                        [] { return "FARSIDE"; },
                        [] { return FARSIDE_VERSION; },
                        Backend::default_parameters,
                        Backend::all_segments};

}  // namespace
}  // namespace farside::nixl

#pragma GCC visibility push(default)
extern "C" farside::nixl::Plugin* nixl_plugin_init() { return &farside::nixl::plugin; }
extern "C" void nixl_plugin_fini() {}
#pragma GCC visibility pop
