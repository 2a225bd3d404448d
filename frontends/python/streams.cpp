// Streams and completions.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "cxx/pages.hpp"
#include "python/objects.hpp"

namespace farside::python {
namespace {

using namespace nb::literals;

struct Signal {
    PyRemoteRegion region;
    std::size_t offset;
    AtomicOp op;
    std::uint64_t operand;
};

os::Bytes range_of(const Needs& needs) { return needs.buffer->range; }  // NOLINT(*-optional-access)

PyCompletion start_one(const PyStream& stream, rma::Work work, Needs needs) {
    std::vector<rma::Work> works;
    works.push_back(std::move(work));
    return start(stream, std::move(works), std::move(needs));
}

rma::Layout lay_out(os::Bytes local, std::size_t offset, bool write,
                    const std::optional<Strides>& strides) {
    if (!strides) return rma::Layout(Piece{local.data(), offset, local.size()});
    const auto [near, far] =
        write ? std::pair(strides->from, strides->to) : std::pair(strides->to, strides->from);
    if (!strides->empty()) {
        const Reach reach = reach_of(strides->blocks, strides->block_bytes, near);
        if (reach.below != 0 || reach.bytes > local.size())
            throw Error(Fault::out_of_range, "the blocks do not fit in an array of {} bytes",
                        local.size());
    }
    return {{local.data(), offset, strides->block_bytes}, strides->blocks, near, far};
}

PyCompletion transfer(const PyStream& stream, bool write, const PyRemoteRegion& remote,
                      std::size_t offset, nb::handle data, const std::optional<Strides>& strides,
                      const Notify& notify, const std::optional<Signal>& signal) {
    if (notify && signal) throw Error("a put has either a signal or a notification; give only one");
    Needs needs = stream.owner->borrow(data, !write);
    rma::RemoteRegion& region = detail::inside(remote.get());
    rma::Work work =
        rma::Work::transfer(region, write, lay_out(range_of(needs), offset, write, strides));
    work.notice = notice_of(region.peer(), notify);
    if (signal) {
        work.update = {&detail::inside(signal->region.get()),
                       signal->offset,
                       {signal->op, sizeof signal->operand, signal->operand},
                       nullptr};
    }
    return start_one(stream, std::move(work), std::move(needs));
}

template <bool write>
PyCompletion transfer_pieces(const PyStream& stream, const PyRemoteRegion& remote,
                             nb::handle remote_offsets, nb::handle data, nb::handle local_offsets,
                             nb::handle sizes, const Notify& notify) {
    const std::vector far = integers_in(remote_offsets, "remote_offsets");
    const std::vector near = integers_in(local_offsets, "local_offsets");
    const std::vector lengths = integers_in(sizes, "sizes");
    if (far.size() != near.size() || far.size() != lengths.size()) {
        throw Error("there are {} remote offsets, {} local ones and {} sizes; give as many of each",
                    far.size(), near.size(), lengths.size());
    }
    Needs needs = stream.owner->borrow(data, !write);
    const os::Bytes local = range_of(needs);
    rma::RemoteRegion& region = detail::inside(remote.get());
    rma::WorkList list(write);
    for (std::size_t i = 0; i < far.size(); ++i) {
        const auto offset = static_cast<std::size_t>(near[i]);
        const auto bytes = static_cast<std::size_t>(lengths[i]);
        if (offset > local.size() || bytes > local.size() - offset) {
            throw Error(Fault::out_of_range,
                        "{} bytes at offset {} do not fit in an array of {} bytes", lengths[i],
                        near[i], local.size());
        }
        list.add(region, {local.data() + offset, static_cast<std::size_t>(far[i]), bytes});
    }
    return start(stream, std::move(list).finish(notice_of(region.peer(), notify)),
                 std::move(needs));
}

template <bool write>
PyCompletion transfer_pages(const PyStream& stream, const PyRemotePages& remote,
                            nb::handle remote_indices, const PyLocalPages& local,
                            nb::handle local_indices, const Notify& notify) {
    if (!write && !std::ranges::all_of(local.memories, &Memory::is_writable))
        throw Error("a local pool is read-only; get pages into writable ones");
    rma::WorkList list =
        detail::list_pages(write, remote.get(), integers_in(remote_indices, "remote_indices"),
                           local.pages.get(), integers_in(local_indices, "local_indices"));
    return start(stream, std::move(list).finish(notice_of(detail::owner_of(remote.get()), notify)),
                 {.memories = local.memories});
}

PyCompletion update(const PyStream& stream, const PyRemoteRegion& remote, std::size_t offset,
                    AtomicOp op, std::uint64_t operand, std::uint64_t expected,
                    std::uint8_t width) {
    if (width != 8 && (width != 4 || std::max(operand, expected) > UINT32_MAX))
        throw Error("a word has 4 or 8 bytes, and the operands must fit in it");
    const auto old = std::make_shared<std::uint64_t>();
    const bool fetches = op != AtomicOp::store;
    PyCompletion completion = start_one(stream,
                                        rma::Work::atomic({&detail::inside(remote.get()),
                                                           offset,
                                                           {op, width, operand, expected},
                                                           fetches ? old.get() : nullptr}),
                                        {.more = old});
    if (fetches) completion.old = old;
    return completion;
}

// For something like a Completion's wait().
template <typename Wait>
Status wait_for_status(Timeout timeout, Wait wait) {
    Status status;
    wait_for(timeout, [&](Deadline deadline) {
        return (status = wait(deadline)).fault != Fault::timed_out;
    });
    return status;
}

std::optional<std::uint64_t> wait(const PyCompletion& completion, Timeout timeout) {
    const Completion& operation = completion.get();
    const Status status =
        wait_for_status(timeout, [&](Deadline deadline) { return operation.wait(deadline); });
    if (status.fault != Fault::timed_out) completion.owner->forget(completion.number);
    if (!status.ok()) throw Error(status);
    return completion.old ? std::optional(*completion.old) : std::nullopt;
}

bool test(const PyCompletion& completion) {
    const bool ended = without_gil([&] { return completion.get().test(); });
    if (ended) completion.owner->forget(completion.number);
    return ended;
}

std::uint64_t begin_flush(const PyStream& stream) {
    rma::Stream& inner = detail::inside(stream.get());
    return without_gil([&] { return inner.begin_flush(); });
}

// Other threads and tasks may go on adding operations, which must not prolong this.
void finish_flush(const PyStream& stream, std::uint64_t mark, Timeout timeout) {
    rma::Stream& inner = detail::inside(stream.get());
    const Status status = wait_for_status(
        timeout, [&](Deadline deadline) { return detail::finish_flush(inner, mark, deadline); });
    stream.owner->forget_all_ended();
    if (!status.ok()) throw Error(status);
}

void bind_completions(nb::module_& module) {
    nb::class_<PyCompletion>(module, "Completion",
                             "The end of one operation. It may be awaited, or ignored.")
        .def("test", test, "Whether the operation has ended, well or not.")
        .def("wait", wait, "timeout"_a = nb::none(),
             "Raises its failure. Returns the old value of an atomic's word.")
        .def(
            "cancel", [](const PyCompletion& self) { without_gil([&] { self.get().cancel(); }); },
            "Has it end as soon as it can. Wait for it before reusing its memory.")
        .def(
            "__await__",
            [](nb::handle_t<PyCompletion> self) {
                return call_waiting("completion", self).attr("__await__")();
            },
            nb::sig("def __await__(self) -> collections.abc.Generator[object, None, int | None]"))
        .def("_watch",
             [](const PyCompletion& self, std::uint64_t tag) {
                 const int descriptor =
                     self.owner->engine().event_descriptor(EventKinds::completion).value();
                 self.get().watch(tag);
                 return descriptor;
             })
        .def("_take_ended", [](const PyCompletion& self) {
            std::vector<std::uint64_t> tags;
            for (const Event& event :
                 detail::Access::engine(self.owner->engine()).events().take(EventKinds::completion))
                tags.push_back(event.tag);
            return tags;
        });
}

void bind_arguments(nb::module_& module) {
    nb::enum_<AtomicOp>(module, "AtomicOp")
        .value("LOAD", AtomicOp::load)
        .value("STORE", AtomicOp::store)
        .value("SWAP", AtomicOp::swap)
        .value("COMPARE_SWAP", AtomicOp::compare_swap)
        .value("ADD", AtomicOp::add)
        .value("AND", AtomicOp::bit_and)
        .value("OR", AtomicOp::bit_or)
        .value("XOR", AtomicOp::bit_xor);
    nb::class_<Strides>(module, "Strides",
                        "Equal blocks, and the bytes from the start of one to the next.")
        .def(nb::init<std::size_t, std::size_t, std::ptrdiff_t, std::ptrdiff_t>(), "blocks"_a,
             "block_bytes"_a, nb::kw_only(), "destination"_a, "source"_a);
    nb::class_<Signal>(module, "Signal", "An atomic on a 64-bit word, which follows a put's data.")
        .def(nb::init<PyRemoteRegion, std::size_t, AtomicOp, std::uint64_t>(), "region"_a,
             "offset"_a, "op"_a, "operand"_a);
}

}  // namespace

void bind_streams(nb::module_& module) {
    bind_arguments(module);
    bind_completions(module);
    const auto notify = "notify"_a = nb::none();
    const auto strides = "strides"_a = nb::none();
    nb::class_<PyStream>(module, "Stream",
                         "A sequence of operations. They start at once, and may end in any order.")
        .def(
            "put",
            [](const PyStream& self, const PyRemoteRegion& remote, std::size_t offset,
               nb::handle data, const std::optional<Strides>& blocks, const Notify& text,
               const std::optional<Signal>& signal) {
                return transfer(self, true, remote, offset, data, blocks, text, signal);
            },
            "remote"_a, "offset"_a, "data"_a, nb::kw_only(), strides, notify,
            "signal"_a = nb::none(), "Writes the array's bytes at that offset.")
        .def(
            "get",
            [](const PyStream& self, const PyRemoteRegion& remote, std::size_t offset,
               nb::handle data, const std::optional<Strides>& blocks, const Notify& text) {
                return transfer(self, false, remote, offset, data, blocks, text, std::nullopt);
            },
            "remote"_a, "offset"_a, "data"_a, nb::kw_only(), strides, notify,
            "Fills the array from that offset.")
        .def("put_pieces", transfer_pieces<true>, "remote"_a, "remote_offsets"_a, "data"_a,
             "local_offsets"_a, "sizes"_a, nb::kw_only(), notify,
             "Writes parts of the array. Offsets and sizes are in bytes.")
        .def("get_pieces", transfer_pieces<false>, "remote"_a, "remote_offsets"_a, "data"_a,
             "local_offsets"_a, "sizes"_a, nb::kw_only(), notify,
             "Fills parts of the array. Offsets and sizes are in bytes.")
        .def("put_pages", transfer_pages<true>, "remote"_a, "remote_indices"_a, "local"_a,
             "local_indices"_a, nb::kw_only(), notify,
             "Writes each local page to the remote one at its position.")
        .def("get_pages", transfer_pages<false>, "remote"_a, "remote_indices"_a, "local"_a,
             "local_indices"_a, nb::kw_only(), notify,
             "Fills each local page from the remote one at its position.")
        .def("atomic", update, "remote"_a, "offset"_a, "op"_a, "operand"_a = 0, nb::kw_only(),
             "expected"_a = 0, "width"_a = 8, "Updates an unsigned word of `width` bytes.")
        .def(
            "notify",
            [](const PyStream& self, const PyPeer& peer, const nb::bytes& data) {
                return start(
                    self, rma::WorkList(true).finish(notice_of(detail::inside(peer.get()), data)),
                    {});
            },
            "peer"_a, "data"_a, "Sends a notification. It ends when the peer has it.")
        .def(
            "fence", [](const PyStream& self) { self.get().fence(); },
            "Later operations start only when the earlier ones have ended.")
        .def(
            "flush",
            [](const PyStream& self, Timeout timeout) {
                finish_flush(self, begin_flush(self), timeout);
            },
            "timeout"_a = nb::none(),
            "Waits for all earlier operations, and raises the first failure since the last flush.")
        .def(
            "flushed", [](nb::handle_t<PyStream> self) { return call_waiting("flush", self); },
            nb::sig("def flushed(self) -> collections.abc.Coroutine[object, None, None]"),
            "The same as flush(), to be awaited.")
        .def("_begin_flush", begin_flush)
        .def("_finish_flush",
             [](const PyStream& self, std::uint64_t mark) { finish_flush(self, mark, {}); })
        .def("_unfinished", [](const PyStream& self) {
            std::vector<PyCompletion> unfinished;
            for (const Completion& operation : self.owner->unfinished_on(self.get()))
                unfinished.push_back({{self.owner, operation}});
            return unfinished;
        });
}

}  // namespace farside::python
