#include "armci/transfers.hpp"

#include <cstring>

#include "base/error.hpp"
#include "job/lifecycle/call.hpp"

namespace farside::armci {
namespace {

void check_elements(const Motion& motion, std::size_t piece_bytes) {
    if (!motion.factor || piece_bytes % motion.factor->element_bytes() == 0) return;
    throw Error("{} bytes are not a whole number of elements of {}; give the size in bytes",
                piece_bytes, motion.factor->element_bytes());
}

// ARMCI keeps a rank's operations in order, which on Arm takes a fence.
void end_mapped(const Motion& motion) { motion.writes ? cpu::fence() : cpu::finish_loads(); }

void copy_mapped(const Motion& motion, std::byte* local, std::byte* remote, std::size_t bytes) {
    cpu::copy(motion.writes ? remote : local, motion.writes ? local : remote, bytes);
}

}  // namespace

Motion Motion::accumulate(Factor::Type type, const void* scale) {
    Factor factor{type};
    std::memcpy(factor.value.data(), required(scale, "scale"), factor.element_bytes());
    return {true, factor};
}

inline Transfers::Ends Transfers::locate(const Motion& motion, int rank, void* from, void* to,
                                         std::size_t remote_bytes) {
    void* const local = motion.writes ? required(from, "src") : required(to, "dst");
    return {static_cast<std::byte*>(local),
            directory_.locate(rank, motion.writes ? to : from, remote_bytes)};
}

shm::Accumulator Transfers::accumulator_for(int rank) const {
    return {job_.memory().on(rank, {}).mapped, job::SyncArea::zone_locks(job_.memory(), rank)};
}

rma::RemoteRegion& Transfers::heap_of(int rank) const {
    return job_.network()->segment(rank, job::SymmetricMemory::heap_segment);
}

template <typename LayOut>
Transfers::Result Transfers::send(const Motion& motion, int rank, Extent extent,
                                  std::size_t longest_piece, LayOut lay_out) {
    // Only long pieces gain from a NIC's transfers. The heap's own region is not registered.
    const bool is_long = !motion.factor && longest_piece >= usual_message;
    const auto [region, start] =
        is_long ? directory_.registration_of(rank, extent) : Directory::Registration();
    rma::Work work = rma::Work::transfer(region ? *region : heap_of(rank), motion.writes,
                                         lay_out(region ? start : 0));
    work.factor = motion.factor;
    const bool loose =
        !motion.factor && !rma::always_goes_in_batches(longest_piece, work.layout.bytes());
    auto [link, operation] = links_.submit(rank, std::move(work), {extent, motion.writes, loose});
    return Request{rank, &link.channel(), operation, motion.writes};
}

Transfers::Result Transfers::send(const Motion& motion, const Ends& ends, const Patch& patch) {
    const Extent extent{ends.remote.address.offset,
                        motion.writes ? patch.destination_span() : patch.source_span()};
    const auto lay_out = [&](std::size_t start) {
        const auto row_at = [&](std::ptrdiff_t to, std::ptrdiff_t from) {
            return Piece{
                ends.local + (motion.writes ? from : to),
                extent.offset - start + static_cast<std::size_t>(motion.writes ? to : from),
                patch.row_bytes()};
        };
        if (patch.is_plane()) {
            const Strides rows = patch.plane();
            return rma::Layout(row_at(0, 0), rows.blocks, motion.writes ? rows.from : rows.to,
                               motion.writes ? rows.to : rows.from);
        }
        std::vector<Piece> rows;
        patch.for_each_row(
            [&](std::ptrdiff_t to, std::ptrdiff_t from) { rows.push_back(row_at(to, from)); });
        return rma::Layout(rows);
    };
    return send(motion, ends.remote.pe, extent, patch.row_bytes(), lay_out);
}

Transfers::Result Transfers::start(const Motion& motion, int rank, void* from, void* to,
                                   std::size_t bytes) {
    if (motion.factor || bytes == 0) return start(motion, rank, from, to, Patch(bytes));
    const Ends ends = locate(motion, rank, from, to, bytes);
    lifecycle::Call::note(rank, bytes);
    if (ends.remote.mapped == nullptr) return send(motion, ends, Patch(bytes));
    copy_mapped(motion, ends.local, ends.remote.mapped, bytes);
    end_mapped(motion);
    return std::nullopt;
}

Transfers::Result Transfers::start(const Motion& motion, int rank, void* from, void* to,
                                   const Patch& patch) {
    directory_.check_rank(rank);
    if (patch.row_bytes() == 0) return std::nullopt;
    check_elements(motion, patch.row_bytes());
    const Ends ends = locate(motion, rank, from, to,
                             motion.writes ? patch.destination_span() : patch.source_span());
    lifecycle::Call::note(rank, patch.bytes());
    if (ends.remote.mapped == nullptr) return send(motion, ends, patch);

    if (motion.factor) {
        shm::Accumulator accumulator = accumulator_for(rank);
        const Factor& factor = *motion.factor;
        patch.for_each_row([&](std::ptrdiff_t to_offset, std::ptrdiff_t from_offset) {
            accumulator.add(ends.remote.address.offset + static_cast<std::size_t>(to_offset),
                            ends.local + from_offset, patch.row_bytes(), factor);
        });
    } else if (motion.writes) {
        patch.copy(ends.remote.mapped, ends.local);
    } else {
        patch.copy(ends.local, ends.remote.mapped);
    }
    end_mapped(motion);
    return std::nullopt;
}

Transfers::Result Transfers::start(const Motion& motion, int rank,
                                   std::span<const Vector> vectors) {
    directory_.check_rank(rank);
    std::vector<Piece> pieces;
    Extent extent;
    std::size_t bytes = 0;
    for (const Vector& vector : vectors) {
        check_elements(motion, vector.bytes);
        for (std::size_t i = 0; i < vector.from.size() && vector.bytes != 0; ++i) {
            const Ends ends = locate(motion, rank, vector.from[i], vector.to[i], vector.bytes);
            pieces.push_back({ends.local, ends.remote.address.offset, vector.bytes});
            extent.include({ends.remote.address.offset, vector.bytes});
            bytes += vector.bytes;
        }
    }
    if (pieces.empty()) return std::nullopt;
    lifecycle::Call::note(rank, bytes);

    std::byte* const heap = job_.memory().on(rank, {}).mapped;
    if (heap == nullptr) {
        const std::size_t longest = std::ranges::max(pieces, {}, &Piece::bytes).bytes;
        return send(motion, rank, extent, longest, [&](std::size_t start) {
            for (Piece& piece : pieces) piece.offset -= start;
            return rma::Layout(pieces);
        });
    }
    shm::Accumulator accumulator = accumulator_for(rank);
    for (const Piece& piece : pieces) {
        auto* const local = static_cast<std::byte*>(piece.local);
        if (motion.factor) {
            accumulator.add(piece.offset, local, piece.bytes, *motion.factor);
        } else {
            copy_mapped(motion, local, heap + piece.offset, piece.bytes);
        }
    }
    end_mapped(motion);
    return std::nullopt;
}

inline job::Place Transfers::locate_word(int rank, void* word, std::size_t bytes) {
    const job::Place place = directory_.locate(rank, word, bytes);
    if ((place.address.offset & (bytes - 1)) != 0)
        throw Error("address {} is not a multiple of {}; align the word", word, bytes);
    lifecycle::Call::note(rank, bytes);
    return place;
}

void Transfers::set_flag(int rank, int* flag, int value) {
    const job::Place place = locate_word(rank, flag, sizeof *flag);
    const Atomic store{AtomicOp::store, sizeof *flag, static_cast<std::uint32_t>(value)};
    if (place.mapped != nullptr) {
        cpu::apply(store, place.mapped);
        return;
    }
    const Extent everything{0, job_.memory().heap().size()};
    links_
        .submit(rank, rma::Work::atomic({&heap_of(rank), place.address.offset, store, nullptr}),
                {everything, true, false})
        .link.channel()
        .push();
}

void Transfers::update(int rank, void* word, const Atomic& atomic, void* old) {
    const job::Place place = locate_word(rank, word, atomic.width);
    if (place.mapped != nullptr) {
        atomic.deliver(cpu::apply(atomic, place.mapped), old);
        return;
    }
    const auto [link, operation] =
        links_.submit(rank, rma::Work::atomic({&heap_of(rank), place.address.offset, atomic, old}),
                      {{place.address.offset, atomic.width}, true, false});
    link.channel().wait_for_buffer(operation, false);
}

}  // namespace farside::armci
