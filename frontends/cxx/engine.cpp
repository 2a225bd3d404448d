// Engines, regions and peers.

#include <unistd.h>

#include <atomic>

#include "base/log.hpp"
#include "base/poison.hpp"
#include "cxx/access.hpp"
#include "cxx/recording.hpp"

namespace farside {
namespace {

using detail::Access;
using detail::attempt;
using detail::inside;

template <typename Make>
Result<Region> expose(const Engine& engine, Make make) {
    return attempt(
        [&] { return Access::wrap<Region>(engine, Access::engine(engine).expose(make)); });
}

}  // namespace

Result<Engine> Engine::open() {
    return attempt([] {
        const Settings settings = Settings::read(environ);
        for (const std::string& warning : settings.warnings) log("warning: {}", warning);
        const std::string name = fmt::format("process {}", ::getpid());
        if (settings.check) poisoning = true;
        detail::start_recording(settings);
        const auto warn = [name](std::size_t /*rail*/, const std::string& warning) {
            log("warning: {}: {}", name, warning);
        };
        return Access::wrap<Engine>(rma::Engine::open(settings, name, warn),
                                    std::shared_ptr<void>());
    });
}

const Blob& Engine::address() const { return Access::engine(*this).address(); }

Result<Peer> Engine::add_peer(std::span<const std::byte> address) const {
    static std::atomic<std::uint64_t> added = 0;
    return attempt([&] {
        return Access::wrap<Peer>(
            *this, Access::engine(*this).add_peer(address, fmt::format("peer {}", ++added)));
    });
}

Result<Region> Engine::register_memory(const void* address, std::size_t bytes,
                                       const RegionOptions& options) const {
    const os::Bytes range(static_cast<std::byte*>(const_cast<void*>(address)), bytes);
    // Without a driver or an address, only NICs can reach it.
    const bool staged =
        options.type == MemoryType::cuda && address != nullptr && os::cuda::has_driver();
    return expose(*this, [&](Registrar& registrar) {
        return staged ? registrar.register_staged(range, options)
                      : registrar.register_memory(range, options);
    });
}

Result<Region> Engine::allocate(std::size_t bytes, Rights rights) const {
    return expose(*this, [&](Registrar& registrar) { return registrar.allocate(bytes, rights); });
}

Stream Engine::new_stream() const {
    return Access::wrap<Stream>(
        *this, std::make_shared<detail::SharedStream>(Access::engine(*this).new_stream()));
}

std::byte* Region::data() const { return inside(*this).range.data(); }
std::size_t Region::size() const { return inside(*this).range.size(); }
const Blob& Region::key() const { return inside(*this).packed_key; }

Result<RemoteRegion> Peer::unpack(std::span<const std::byte> key) const {
    return attempt([&] {
        return Access::wrap<RemoteRegion>(*this, Access::engine(*this).unpack(inside(*this), key));
    });
}

void Peer::drop() const { Access::engine(*this).drop(inside(*this)); }

std::size_t RemoteRegion::size() const { return inside(*this).key().size; }
MemoryType RemoteRegion::type() const { return inside(*this).key().type; }
Rights RemoteRegion::rights() const { return inside(*this).key().rights; }
std::byte* RemoteRegion::pointer() const { return inside(*this).mapped(); }

Result<Path> RemoteRegion::explain(std::size_t bytes) const {
    return attempt([&] { return Access::engine(*this).explain(inside(*this), bytes); });
}

}  // namespace farside
