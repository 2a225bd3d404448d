#pragma once

#include <string_view>

#include "nccl/two_sided/handshake.hpp"

namespace farside::nccl {

// The plugin's one instance. It lasts until the process ends, since NCCL keeps pointers into it,
// and before version 11 never says that it is done.
struct Plugin {
    Network network;
    Dialler dialler{network};

    explicit Plugin(const Settings& settings) : network(settings) {}

    // Throws if no rail can be used. A start that is `counted` has a finish().
    static Plugin& start(abi::Logger logger, bool counted);
    static void finish();
    // Throws unless it has started.
    static Plugin& get();
};

// Tells NCCL's logger of the exception that is being handled.
abi::Result report(std::string_view routine) noexcept;

}  // namespace farside::nccl
