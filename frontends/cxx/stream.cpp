// Streams and completions.

#include "cxx/access.hpp"
#include "cxx/recording.hpp"

namespace farside {
namespace {

using detail::Access;
using detail::inside;
using rma::Layout;
using rma::Work;

std::string_view name_of(const Work& work) {
    if (work.region == nullptr) return "atomic";
    if (work.update) return "put_signal";
    return work.write ? "put" : "get";
}

Completion submit(const Stream& stream, Work work) {
    const auto describe = [&](Recorder::Call& call) {
        const rma::RemoteRegion& region = work.first_region();
        call.peer = region.peer().name();
        call.mapped = region.mapped() != nullptr;
        call.bytes = work.layout.bytes() + (work.update ? work.update->atomic.width : 0);
    };
    return Access::wrap<Completion>(stream, detail::recorded(name_of(work), describe, [&] {
                                        return Access::engine(stream).submit(inside(stream),
                                                                             std::move(work));
                                    }));
}

bool wait_as(std::string_view operation, rma::Engine& engine, const std::function<bool()>& done,
             Deadline deadline) {
    return detail::recorded(
        operation, [](Recorder::Call& /*no traffic*/) {},
        [&] { return engine.wait(done, deadline); });
}

Piece piece(const void* local, std::size_t offset, std::size_t bytes) {
    return {const_cast<void*>(local), offset, bytes};
}

template <typename Word>
rma::WordUpdate update(const RemoteRegion& region, std::size_t offset, AtomicOp op, Word operand,
                       Word* old = nullptr, Word expected = 0) {
    return {&inside(region), offset, {op, sizeof(Word), operand, expected}, old};
}

Status timed_out(const char* what) {
    return {Fault::timed_out,
            fmt::format("{} had not ended by the deadline; keep the buffers and wait again, or "
                        "drop the peer",
                        what)};
}

}  // namespace

Completion Stream::put(const RemoteRegion& to, std::size_t offset, const void* from,
                       std::size_t bytes) const {
    return submit(*this, Work::put(inside(to), Layout(piece(from, offset, bytes))));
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
    return submit(*this, Work::get(inside(from), Layout(piece(to, offset, bytes))));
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
    return submit(*this, Work::atomic(update(region, offset, op, operand, old, expected)));
}

Completion Stream::atomic32(const RemoteRegion& region, std::size_t offset, AtomicOp op,
                            std::uint32_t operand, std::uint32_t* old,
                            std::uint32_t expected) const {
    return submit(*this, Work::atomic(update(region, offset, op, operand, old, expected)));
}

Completion Stream::put_signal(const RemoteRegion& to, std::size_t offset, const void* from,
                              std::size_t bytes, const RemoteRegion& signal,
                              std::size_t signal_offset, AtomicOp op, std::uint64_t operand) const {
    Work work = Work::put(inside(to), Layout(piece(from, offset, bytes)));
    work.update = update(signal, signal_offset, op, operand);
    return submit(*this, std::move(work));
}

void Stream::fence() const {
    shm::fence();
    Access::engine(*this).fence(inside(*this));
}

Status Stream::flush(Deadline deadline) const {
    rma::Stream& stream = inside(*this);
    rma::Engine& engine = Access::engine(*this);
    const std::uint64_t mark = engine.hurry(stream);
    if (!stream.has_finished(mark) &&
        !wait_as("flush", engine, [&] { return stream.has_finished(mark); }, deadline)) {
        return timed_out("the stream's operations");
    }
    shm::flush();
    return engine.take_failure(stream);
}

bool Completion::test() const {
    const auto* const operation = Access::object<rma::Operation>(*this);
    if (operation == nullptr) return true;
    Access::engine(*this).hurry(*operation);
    if (!operation->done) Access::engine(*this).poll();
    return operation->done;
}

Status Completion::wait(Deadline deadline) const {
    const auto* const operation = Access::object<rma::Operation>(*this);
    if (operation == nullptr) {
        shm::flush();
        return {};
    }
    Access::engine(*this).hurry(*operation);
    const bool ended =
        wait_as("wait", Access::engine(*this), [&] { return operation->done.load(); }, deadline);
    return ended ? operation->status : timed_out("the operation");
}

}  // namespace farside
