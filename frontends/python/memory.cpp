// Regions, peers and page lists.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "python/objects.hpp"

namespace farside::python {
namespace {

using namespace nb::literals;
using PyPool = Pool<std::variant<PyRegion, PyRemoteRegion>>;
using MemoryView = nb::ndarray<nb::memview, std::uint8_t, nb::ndim<1>>;

template <typename Wanted>
const Wanted& region_in(const PyPool& pool) {
    if (const auto* const region = std::get_if<Wanted>(&pool.region)) return *region;
    throw Error("LocalPages takes pools of Regions, and RemotePages pools of RemoteRegions");
}

template <typename Handle>
Pool<Handle> with_region(const PyPool& pool, const Handle& region) {
    return {region, pool.page_bytes, pool.offset, pool.stride, pool.pages};
}

void make_local_pages(PyLocalPages* self, const std::vector<PyPool>& given) {
    Memories memories;
    std::vector<Pool<Region>> pools;
    for (const PyPool& pool : given) {
        memories.push_back(region_in<PyRegion>(pool).memory());
        pools.push_back(with_region(pool, memories.back()->region()));
    }
    const LocalPages pages = LocalPages::of(pools).value();
    new (self) PyLocalPages{std::move(memories), {region_in<PyRegion>(given[0]).owner, pages}};
}

void make_remote_pages(PyRemotePages* self, const std::vector<PyPool>& given) {
    std::vector<Pool<RemoteRegion>> pools;
    pools.reserve(given.size());
    for (const PyPool& pool : given)
        pools.push_back(with_region(pool, region_in<PyRemoteRegion>(pool).get()));
    const RemotePages pages = RemotePages::of(pools).value();
    new (self) PyRemotePages{region_in<PyRemoteRegion>(given[0]).owner, pages};
}

MemoryView view_region(const PyRegion& region) {
    const Memory& memory = *region.memory();
    if (memory.is_on_gpu() || !memory.is_writable())
        throw Error("only a region of writable host memory has a view; use the array itself");
    const nb::capsule keeper(new std::shared_ptr(region.memory()), [](void* kept) noexcept {
        delete static_cast<std::shared_ptr<Memory>*>(kept);
    });
    return {memory.region().data(), {memory.region().size()}, keeper};
}

void close(PyRegion& region) {
    if (!region.get()) return;
    region.owner->forget_all_ended();
    if (region.handle.use_count() > 1)
        throw Error(
            "a pool, a page list, a view or an operation still uses the region; end those first");
    const std::shared_ptr<Memory> closed = std::move(region.handle);
}

void bind_regions(nb::module_& module) {
    nb::enum_<Rights>(module, "Rights", "What holders of a region's key may do.")
        .value("NONE", Rights::none)
        .value("READ", Rights::read)
        .value("WRITE", Rights::write)
        .value("READ_WRITE", Rights::read_write);
    nb::class_<PyRegion>(module, "Region",
                         "Memory that peers may reach, for as long as this lasts.")
        .def_prop_ro(
            "key", [](const PyRegion& self) { return bytes_of(self.memory()->region().key()); },
            "Give these bytes to those who may use the region.")
        .def_prop_ro("size", [](const PyRegion& self) { return self.memory()->region().size(); })
        .def_prop_ro("address",
                     [](const PyRegion& self) {
                         return reinterpret_cast<std::uintptr_t>(self.memory()->region().data());
                     })
        .def("view", view_region, nb::sig("def view(self) -> memoryview"),
             "Its bytes, without a copy.")
        .def("close", close, "Revokes its key. Afterwards no peer touches the memory.")
        .def(
            "__enter__", [](PyRegion& self) -> PyRegion& { return self; }, nb::rv_policy::none)
        .def(
            "__exit__", [](PyRegion& self, const nb::args& /*error*/) { close(self); },
            nb::sig("def __exit__(self, *error: object) -> None"));

    nb::enum_<Protocol>(module, "Protocol")
        .value("DIRECT", Protocol::direct)
        .value("CROSS_MEMORY", Protocol::cross_memory)
        .value("RDMA", Protocol::rdma)
        .value("SOFTWARE", Protocol::software);
    nb::class_<Path>(module, "Path", "How a transfer will travel.")
        .def_ro("protocol", &Path::protocol)
        .def_ro("lanes", &Path::lanes);
    nb::class_<PyRemoteRegion>(module, "RemoteRegion", "A peer's region.")
        .def_prop_ro("size", [](const PyRemoteRegion& self) { return self.get().size(); })
        .def_prop_ro("rights", [](const PyRemoteRegion& self) { return self.get().rights(); })
        .def_prop_ro(
            "on_gpu",
            [](const PyRemoteRegion& self) { return self.get().type() == MemoryType::cuda; })
        .def(
            "explain",
            [](const PyRemoteRegion& self, std::size_t size) {
                return without_gil([&] { return self.get().explain(size).value(); });
            },
            "size"_a, "How a transfer of that many bytes from host memory will travel.");
}

void bind_peers(nb::module_& module) {
    nb::class_<PyPeer>(module, "Peer", "Another engine. It is connected at first use.")
        .def_prop_ro("id", [](const PyPeer& self) { return self.get().id(); })
        .def_prop_ro("lost",
                     [](const PyPeer& self) { return detail::inside(self.get()).has_failed(); })
        .def(
            "unpack",
            [](const PyPeer& self, const nb::bytes& key) {
                const ByteView bytes = view_of(key);
                return PyRemoteRegion{
                    self.owner, without_gil([&] { return self.get().unpack(bytes).value(); })};
            },
            "key"_a)
        .def(
            "watch", [](const PyPeer& self) { self.get().watch(); },
            "From now on it must answer even while idle, and its loss is an event.")
        .def(
            "drop", [](const PyPeer& self) { self.get().drop(); },
            "Fails its pending and later operations.");
}

void bind_pages(nb::module_& module) {
    nb::class_<PyPool>(module, "Pool",
                       "Pages of one size in a region. By default they fill it, with no gaps.")
        .def(nb::init<decltype(PyPool::region), std::size_t, std::size_t, std::size_t,
                      std::size_t>(),
             "region"_a, "page_bytes"_a, nb::kw_only(), "offset"_a = 0, "stride"_a = 0,
             "pages"_a = 0);
    nb::class_<PyLocalPages>(module, "LocalPages",
                             "The pages of some pools, numbered from 0 through all of them.")
        .def("__init__", make_local_pages, "pools"_a)
        .def("__len__", [](const PyLocalPages& self) { return self.pages.get().size(); });
    nb::class_<PyRemotePages>(module, "RemotePages",
                              "The same as LocalPages, for pools of one peer.")
        .def("__init__", make_remote_pages, "pools"_a)
        .def("__len__", [](const PyRemotePages& self) { return self.get().size(); });
}

}  // namespace

void bind_memory(nb::module_& module) {
    bind_regions(module);
    bind_peers(module);
    bind_pages(module);
}

}  // namespace farside::python
