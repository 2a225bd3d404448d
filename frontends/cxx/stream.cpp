// Streams and completions.

#include "cxx/access.hpp"
#include "cxx/recording.hpp"

namespace farside {
namespace {

using detail::Access;
using detail::inside;
using rma::Layout;
using rma::Work;

// Calls `submit` on the stream, with those arguments.
template <auto submit, typename... Arguments>
[[gnu::noinline]] Completion start_recorded(const Stream& stream, std::string_view name,
                                            const rma::RemoteRegion& region, std::size_t bytes,
                                            Arguments&&... arguments) {
    const auto describe = [&](Recorder::Call& call) {
        call.peer = region.peer().name();
        call.mapped = region.mapped() != nullptr;
        call.bytes = bytes;
    };
    std::shared_ptr<void> held = detail::shared(stream).hold();
    const rma::Ticket ticket = detail::recorded(name, describe, [&] {
        return (inside(stream).*submit)(std::forward<Arguments>(arguments)...);
    });
    return Access::completion(std::move(held), ticket);
}

// The same for one operation, which spends nothing on recording unless that is on.
template <auto submit, typename... Arguments>
[[gnu::always_inline]] inline Completion start(const Stream& stream, std::string_view name,
                                               std::size_t bytes, const RemoteRegion& region,
                                               Arguments... arguments) {
    if (detail::is_recording())
        return start_recorded<submit>(stream, name, inside(region), bytes, inside(region),
                                      Arguments(arguments)...);
    std::shared_ptr<void> held = detail::shared(stream).hold();
    const rma::Ticket ticket = (inside(stream).*submit)(inside(region), arguments...);
    return Access::completion(std::move(held), ticket);
}

Completion submit(const Stream& stream, Work work) {
    std::string_view name = work.write ? "put" : "get";
    if (work.update) name = "put_signal";
    return start_recorded<&rma::Stream::submit>(
        stream, name, *work.region,
        work.layout.bytes() + (work.update ? work.update->atomic.width : 0), std::move(work));
}

template <typename Wait>
[[gnu::noinline]] bool wait_as(std::string_view operation, Wait wait) {
    return detail::recorded(operation, [](Recorder::Call& /*no traffic*/) {}, wait);
}

Piece piece(const void* local, std::size_t offset, std::size_t bytes) {
    return {const_cast<void*>(local), offset, bytes};
}

template <typename Word>
Completion update(const Stream& stream, const RemoteRegion& region, std::size_t offset, AtomicOp op,
                  Word operand, Word* old, Word expected) {
    const Atomic atomic{op, sizeof(Word), operand, expected};
    return start<&rma::Stream::update>(stream, "atomic", sizeof(Word), region, offset, atomic, old);
}

[[gnu::noinline]] Status timed_out(const char* what) {
    return {Fault::timed_out,
            fmt::format("{} had not ended by the deadline; keep the buffers and wait again, or "
                        "drop the peer",
                        what)};
}

}  // namespace

Completion Stream::put(const RemoteRegion& to, std::size_t offset, const void* from,
                       std::size_t bytes) const {
    return start<&rma::Stream::put>(*this, "put", bytes, to, offset, from, bytes);
}

Completion Stream::put(const RemoteRegion& to, std::size_t offset, const void* from,
                       const Strides& strides) const {
    return submit(*this, Work::put(inside(to), {piece(from, offset, strides.block_bytes),
                                                strides.blocks, strides.from, strides.to}));
}

Completion Stream::put(const RemoteRegion& to, std::span<const Piece> pieces) const {
    return submit(*this, Work::put(inside(to), Layout(pieces)));
}

Completion Stream::get(const RemoteRegion& from, std::size_t offset, void* to,
                       std::size_t bytes) const {
    return start<&rma::Stream::get>(*this, "get", bytes, from, offset, to, bytes);
}

Completion Stream::get(const RemoteRegion& from, std::size_t offset, void* to,
                       const Strides& strides) const {
    return submit(*this, Work::get(inside(from), {piece(to, offset, strides.block_bytes),
                                                  strides.blocks, strides.to, strides.from}));
}

Completion Stream::get(const RemoteRegion& from, std::span<const Piece> pieces) const {
    return submit(*this, Work::get(inside(from), Layout(pieces)));
}

Completion Stream::atomic64(const RemoteRegion& region, std::size_t offset, AtomicOp op,
                            std::uint64_t operand, std::uint64_t* old,
                            std::uint64_t expected) const {
    return update(*this, region, offset, op, operand, old, expected);
}

Completion Stream::atomic32(const RemoteRegion& region, std::size_t offset, AtomicOp op,
                            std::uint32_t operand, std::uint32_t* old,
                            std::uint32_t expected) const {
    return update(*this, region, offset, op, operand, old, expected);
}

Completion Stream::put_signal(const RemoteRegion& to, std::size_t offset, const void* from,
                              std::size_t bytes, const RemoteRegion& signal,
                              std::size_t signal_offset, AtomicOp op, std::uint64_t operand) const {
    Work work = Work::put(inside(to), Layout(piece(from, offset, bytes)));
    work.update = {&inside(signal), signal_offset, {op, sizeof operand, operand}, nullptr};
    return submit(*this, std::move(work));
}

void Stream::fence() const {
    cpu::fence();
    inside(*this).fence();
}

Status Stream::flush(Deadline deadline) const {
    return detail::finish_flush(inside(*this), inside(*this).begin_flush(), deadline);
}

Status detail::finish_flush(rma::Stream& stream, std::uint64_t mark, Deadline deadline) {
    const auto finished = [&] { return stream.has_finished(mark); };
    if (!finished() && !wait_as("flush", [&] { return stream.wait(finished, deadline); }))
        return timed_out("the stream's operations");
    cpu::flush();
    return stream.take_failure();
}

bool Completion::test() const {
    const std::uint64_t ticket = Access::ticket_of(*this);
    return ticket == 0 || Access::stream_of(*this).wait(ticket, Deadline::min());
}

void Completion::cancel() const {
    if (const std::uint64_t ticket = Access::ticket_of(*this))
        Access::stream_of(*this).cancel(ticket);
}

Status Completion::wait(Deadline deadline) const {
    const std::uint64_t ticket = Access::ticket_of(*this);
    if (ticket == 0) {
        cpu::flush();
        return {};
    }
    rma::Stream& stream = Access::stream_of(*this);
    const bool ended =
        detail::is_recording()
            ? wait_as("wait", [&stream, ticket, deadline] { return stream.wait(ticket, deadline); })
            : stream.wait(ticket, deadline);
    return ended ? stream.outcome_of(ticket) : timed_out("the operation");
}

}  // namespace farside
