// Transfers by raw addresses, for farside.mooncake.

#include <nanobind/stl/optional.h>

#include "python/objects.hpp"
#include "rma/work_list.hpp"

namespace farside::python {
namespace {

// Ranges that do not overlap, each with its region.
template <typename Handle>
class AddressMap {
  public:
    struct Entry {
        std::uint64_t start;
        std::uint64_t bytes;
        Handle region;

        bool holds(std::uint64_t address) const { return address - start < bytes; }
    };

    bool overlaps(std::uint64_t start, std::uint64_t bytes) const {
        const auto next = by_start_.lower_bound(start);
        return find(start) != nullptr || (next != by_start_.end() && next->first - start < bytes);
    }
    void add(Entry entry) { by_start_.emplace(entry.start, std::move(entry)); }
    // Empty if none starts there.
    auto extract(std::uint64_t start) { return by_start_.extract(start); }
    // Null if none holds that address.
    const Entry* find(std::uint64_t address) const {
        const auto next = by_start_.upper_bound(address);
        if (next == by_start_.begin() || !std::prev(next)->second.holds(address)) return nullptr;
        return &std::prev(next)->second;
    }

  private:
    std::map<std::uint64_t, Entry> by_start_;
};

using LocalMap = AddressMap<std::shared_ptr<Memory>>;
using RemoteMap = AddressMap<RemoteRegion>;

// Cuts pieces at the ends of the regions that they lie in.
class Resolver {
  public:
    Resolver(const LocalMap& local, const RemoteMap& remote, bool write)
        : list(write), local_(local), remote_(remote) {}

    void add(std::uint64_t near, std::uint64_t far, std::uint64_t bytes) {
        while (bytes != 0) {
            if (near_ == nullptr || !near_->holds(near)) {
                if ((near_ = local_.find(near)) == nullptr)
                    throw Error(Fault::out_of_range,
                                "the local address {:#x} is in no buffer; register it first", near);
                memories.push_back(near_->region);
            }
            if ((far_ == nullptr || !far_->holds(far)) && (far_ = remote_.find(far)) == nullptr)
                throw Error(Fault::revoked,
                            "the peer has no buffer at {:#x}; it must register one first", far);
            const std::uint64_t part = std::min(
                {bytes, near_->start + near_->bytes - near, far_->start + far_->bytes - far});
            list.add(detail::inside(far_->region),
                     {reinterpret_cast<void*>(near), far - far_->start, part});
            near += part;
            far += part;
            bytes -= part;
        }
    }

    rma::WorkList list;
    Memories memories;

  private:
    const LocalMap& local_;
    const RemoteMap& remote_;
    const LocalMap::Entry* near_ = nullptr;
    const RemoteMap::Entry* far_ = nullptr;
};

// `streams` has one for each worker that has been wanted.
PyStream stream_near(const Memories& memories, const PyPeer& peer, const nb::dict& streams) {
    const Engine& engine = peer.owner->engine();
    const Region* const near = memories.empty() ? nullptr : &memories[0]->region();
    const nb::int_ worker(near == nullptr
                              ? SIZE_MAX
                              : detail::Access::engine(engine).worker_near(detail::inside(*near)));
    if (!streams.contains(worker))
        streams[worker] =
            PyStream{peer.owner, near == nullptr ? engine.new_stream() : engine.new_stream(*near)};
    return nb::cast<PyStream>(streams[worker]);
}

// `remote` is never changed once it is in use.
PyCompletion start_by_address(const nb::typed<nb::dict, int, PyStream>& streams, const PyPeer& peer,
                              const LocalMap& local, const RemoteMap& remote, bool write,
                              nb::handle buffers, nb::handle peer_buffers, nb::handle lengths,
                              const Notify& notify) {
    const std::vector near = integers_in(buffers, "buffers");
    const std::vector far = integers_in(peer_buffers, "peer_buffer_addresses");
    const std::vector sizes = integers_in(lengths, "lengths");
    if (near.size() != far.size() || near.size() != sizes.size()) {
        throw Error(
            "there are {} local addresses, {} remote ones and {} lengths; give as many of each",
            near.size(), far.size(), sizes.size());
    }
    Resolver resolver(local, remote, write);
    for (std::size_t i = 0; i < near.size(); ++i) {
        resolver.add(static_cast<std::uint64_t>(near[i]), static_cast<std::uint64_t>(far[i]),
                     static_cast<std::uint64_t>(sizes[i]));
    }
    const PyStream stream = stream_near(resolver.memories, peer, streams);
    return start(stream,
                 std::move(resolver.list).finish(notice_of(detail::inside(peer.handle), notify)),
                 {.memories = std::move(resolver.memories)});
}

}  // namespace

void bind_address_maps(nb::module_& module) {
    nb::class_<LocalMap>(module, "_LocalMap")
        .def(nb::init())
        .def("overlaps", &LocalMap::overlaps)
        .def("add",
             [](LocalMap& self, PyRegion& taken) {
                 const os::Bytes range = detail::inside(taken.memory()->region()).range;
                 self.add({os::start_of(range), range.size(), std::move(taken.handle)});
             })
        .def("remove",
             [](LocalMap& self, const PyEngine& engine, std::uint64_t start) {
                 engine.owner->check();
                 // Other threads run meanwhile, so it leaves the map first.
                 if (const auto removed = self.extract(start))
                     engine.owner->withdraw(removed.mapped().region);
             })
        .def("has_on_host", [](const LocalMap& self, std::uint64_t start, std::uint64_t bytes) {
            const LocalMap::Entry* const entry = self.find(start);
            return entry != nullptr && !entry->region->is_on_gpu() &&
                   bytes <= entry->start + entry->bytes - start;
        });
    nb::class_<RemoteMap>(module, "_RemoteMap")
        .def(nb::init())
        .def("add", [](RemoteMap& self, std::uint64_t start, const PyRemoteRegion& added) {
            self.add({start, added.get().size(), added.get()});
        });
    module.def("_start_by_address", start_by_address, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
               nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace farside::python
