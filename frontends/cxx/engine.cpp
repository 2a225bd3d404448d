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

Settings detail::settings_of(const EngineOptions& options) {
    std::vector<std::string> given;
    const std::string timeout =
        options.timeout ? fmt::format("{}", in_seconds(*options.timeout)) : "";
    for (const auto& [name, value] : {std::pair{"TRANSPORT", options.transport},
                                      {"RAILS", options.rails},
                                      {"PORTS", options.ports},
                                      {"TIMEOUT", timeout}}) {
        if (!value.empty()) given.push_back(fmt::format("FARSIDE_{}={}", name, value));
    }
    for (const std::string& setting : options.settings) {
        if (!setting.starts_with("FARSIDE_") || setting.find('=') == std::string::npos)
            throw Error("the setting {:?} is invalid; write it as FARSIDE_NAME=value", setting);
        given.push_back(setting);
    }
    // The first entry with a name counts.
    std::vector<const char*> entries;
    std::ranges::transform(given, std::back_inserter(entries), &std::string::c_str);
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry)
        entries.push_back(*entry);
    entries.push_back(nullptr);
    return Settings::read(entries.data());
}

Engine detail::open_engine(const Settings& settings, std::string name) {
    for (const std::string& warning : settings.warnings) log("warning: {}", warning);
    if (name.empty()) name = fmt::format("process {}", ::getpid());
    if (settings.check) poisoning = true;
    start_recording(settings);
    const auto warn = [name](std::size_t /*rail*/, const std::string& warning) {
        log("warning: {}: {}", name, warning);
    };
    std::shared_ptr<rma::Engine> engine = rma::Engine::open(settings, name, warn);
    engine->report_events();
    return Access::wrap<Engine>(std::move(engine), std::shared_ptr<void>());
}

Result<Engine> Engine::open() { return open({}); }

Result<Engine> Engine::open(const EngineOptions& options) {
    return attempt([&] { return detail::open_engine(detail::settings_of(options), options.name); });
}

const Blob& Engine::address() const { return Access::engine(*this).address(); }
std::uint64_t Engine::id() const { return Access::engine(*this).own_address().public_id(); }

Peer detail::add_peer(const Engine& engine, ByteView address, std::string name) {
    return Access::wrap<Peer>(engine, Access::engine(engine).add_peer(address, std::move(name)));
}

Result<Peer> Engine::add_peer(std::span<const std::byte> address) const {
    static std::atomic<std::uint64_t> added = 0;
    return attempt(
        [&] { return detail::add_peer(*this, address, fmt::format("peer {}", ++added)); });
}

Result<Region> Engine::register_memory(const void* address, std::size_t bytes,
                                       const RegionOptions& options) const {
    const os::Bytes range(static_cast<std::byte*>(const_cast<void*>(address)), bytes);
    // Without a driver or an address, only NICs can reach it.
    const bool staged = options.type == MemoryType::cuda && address != nullptr && gpu::has_driver();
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

Stream Engine::new_stream(const Region& near) const {
    rma::Engine& engine = Access::engine(*this);
    if (&Access::engine(near) != &engine) return new_stream();
    return Access::wrap<Stream>(*this, std::make_shared<detail::SharedStream>(
                                           engine.new_stream_on(engine.worker_near(inside(near)))));
}

std::byte* Region::data() const { return inside(*this).range.data(); }
std::size_t Region::size() const { return inside(*this).range.size(); }
const Blob& Region::key() const { return inside(*this).packed_key; }

Result<RemoteRegion> Peer::unpack(std::span<const std::byte> key) const {
    return attempt([&] {
        return Access::wrap<RemoteRegion>(*this, Access::engine(*this).unpack(inside(*this), key));
    });
}

std::uint64_t Peer::id() const { return inside(*this).address().public_id(); }
void Peer::drop() const { Access::engine(*this).drop(inside(*this)); }

std::size_t RemoteRegion::size() const { return inside(*this).key().size; }
MemoryType RemoteRegion::type() const { return inside(*this).key().type; }
Rights RemoteRegion::rights() const { return inside(*this).key().rights; }
std::byte* RemoteRegion::pointer() const { return inside(*this).mapped(); }

Result<Path> RemoteRegion::explain(std::size_t bytes) const {
    return attempt([&] { return Access::engine(*this).explain(inside(*this), bytes); });
}

}  // namespace farside
