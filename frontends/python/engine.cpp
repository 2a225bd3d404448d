// Engines and their events.

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/objects.hpp"

namespace farside::python {
namespace {

using namespace nb::literals;

// Completions are for asyncio alone.
constexpr EventKinds public_events = EventKinds::notification | EventKinds::lost_peer;

PyEngine open_with(const Settings& settings, const std::string& name) {
    return {
        std::make_shared<Owner>(without_gil([&] { return detail::open_engine(settings, name); }))};
}

void open(PyEngine* self, const std::string& name, const std::string& transport,
          const std::string& rails, const std::string& ports, Timeout timeout,
          const std::optional<std::map<std::string, std::string>>& settings) {
    EngineOptions options{name, transport, rails, ports};
    if (timeout) options.settings.push_back(fmt::format("FARSIDE_TIMEOUT={}", *timeout));
    if (settings) {
        for (const auto& [variable, value] : *settings)
            options.settings.push_back(fmt::format("{}={}", variable, value));
    }
    new (self) PyEngine(open_with(detail::settings_of(options), name));
}

// As Mooncake's callers expect. Either way, a peer on this host is reached through memory.
PyEngine open_on(const nb::bytes& ip, bool without_rdma, const std::string& name) {
    Settings settings = detail::settings_of({});
    settings.only_ip.assign(view_of(ip).begin(), view_of(ip).end());
    if (without_rdma && settings.transport == Transport::automatic)
        settings.transport = Transport::tcp;
    return open_with(settings, name);
}

PyRegion register_buffer(const PyEngine& engine, nb::handle data, Rights rights) {
    Buffer buffer(data, allows(rights, Rights::write));
    const auto [range, gpu] = std::pair(buffer.range, buffer.gpu);
    return {{engine.owner, engine.owner->register_memory(range, rights, gpu, std::move(buffer))}};
}

PyRegion register_address(const PyEngine& engine, std::uintptr_t address, std::size_t size) {
    const os::Bytes range(reinterpret_cast<std::byte*>(address), size);
    const std::optional<int> gpu = without_gil([&] { return gpu::gpu_of(range.data()); });
    return {{engine.owner,
             engine.owner->register_memory(range, Rights::read_write, gpu, std::nullopt)}};
}

PyRegion allocate(const PyEngine& engine, std::size_t size, Rights rights) {
    const Region region =
        without_gil([&] { return engine.owner->engine().allocate(size, rights).value(); });
    return {{engine.owner, std::make_shared<Memory>(region, std::nullopt)}};
}

PyPeer add_peer(const PyEngine& engine, const nb::bytes& address, const std::string& name) {
    const Engine& handle = engine.owner->engine();
    return {engine.owner, name.empty() ? handle.add_peer(view_of(address)).value()
                                       : detail::add_peer(handle, view_of(address), name)};
}

std::vector<Event> take_events(const PyEngine& engine, Timeout timeout) {
    const Engine& handle = engine.owner->engine();
    std::vector<Event> events;
    wait_for(timeout, [&](Deadline deadline) {
        return !(events = handle.take_events(public_events, deadline)).empty();
    });
    return events;
}

}  // namespace

void bind_engine(nb::module_& module) {
    nb::enum_<EventKinds>(module, "EventKind")
        .value("NOTIFICATION", EventKinds::notification)
        .value("LOST_PEER", EventKinds::lost_peer);
    nb::class_<Event>(module, "Event")
        .def_ro("kind", &Event::kind)
        .def_ro("peer", &Event::peer,
                "The id of a notification's sender, or of the peer that is lost.")
        .def_prop_ro(
            "data", [](const Event& self) { return bytes_of(self.bytes); },
            "A notification's bytes.")
        .def_prop_ro(
            "reason", [](const Event& self) { return self.status.message; },
            "Why the peer is lost.");

    nb::class_<PyEngine>(module, "Engine",
                         "This process's way in and out. It serves peers from its own threads.")
        .def("__init__", open, nb::kw_only(), "name"_a = "", "transport"_a = "", "rails"_a = "",
             "ports"_a = "", "timeout"_a = nb::none(), "settings"_a = nb::none(),
             "What is not given comes from the environment.")
        .def_static("_open_on", open_on)
        .def_prop_ro(
            "address",
            [](const PyEngine& self) { return bytes_of(self.owner->engine().address()); },
            "Give these bytes to peers, and to nobody else.")
        .def_prop_ro(
            "id", [](const PyEngine& self) { return self.owner->engine().id(); },
            "What peers know it by, in their events.")
        .def("add_peer", add_peer, "address"_a, nb::kw_only(), "name"_a = "",
             "The name is for errors.")
        .def("register", register_buffer, "data"_a, "rights"_a = Rights::read_write,
             "Exposes an array or a tensor, which the region keeps alive.")
        .def("_register_address", register_address)
        .def("allocate", allocate, "size"_a, "rights"_a = Rights::read_write,
             "Zeroed memory, which peers on this host map.")
        .def(
            "new_stream",
            [](const PyEngine& self, const PyRegion* near) {
                const Engine& engine = self.owner->engine();
                return PyStream{self.owner, near == nullptr
                                                ? engine.new_stream()
                                                : engine.new_stream(near->memory()->region())};
            },
            "near"_a.none() = nb::none(),
            "With a region, it keeps to the NICs that are nearest to that.")
        .def("take_events", take_events, "timeout"_a.none() = 0.0,
             "Takes those that there are. If there are none, it waits that many seconds for some.")
        .def(
            "next_events", [](nb::handle_t<PyEngine> self) { return call_waiting("events", self); },
            nb::sig(
                "def next_events(self) -> collections.abc.Coroutine[object, None, list[Event]]"),
            "The same as take_events(None), to be awaited.")
        .def(
            "fileno",
            [](const PyEngine& self) {
                return self.owner->engine().event_descriptor(public_events).value();
            },
            "A descriptor that is readable for as long as there are events to take.");
}

}  // namespace farside::python
