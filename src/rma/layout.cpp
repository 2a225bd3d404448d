#include "rma/layout.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "cpu/access.hpp"

namespace farside::rma {
namespace {

[[gnu::always_inline]] inline void check_piece(const Piece& piece, const Key& key, Rights needed) {
    key.check(piece.offset, piece.bytes, needed);
    if (piece.local == nullptr && piece.bytes != 0) throw Error("the local buffer is null");
}

Piece beyond(const Piece& piece, std::size_t bytes) {
    return {static_cast<std::byte*>(piece.local) + bytes, piece.offset + bytes,
            piece.bytes - bytes};
}

}  // namespace

Layout::Layout(Piece first, std::size_t blocks, std::ptrdiff_t local_stride,
               std::ptrdiff_t remote_stride)
    : first_(first),
      local_stride_(local_stride),
      remote_stride_(remote_stride),
      pieces_(first.bytes == 0 ? 0 : blocks) {
    if (pieces_ == 0) first_.bytes = 0;
    const auto block = static_cast<std::ptrdiff_t>(first.bytes);
    if (__builtin_mul_overflow(first.bytes, pieces_, &bytes_)) {
        bytes_ = SIZE_MAX;
    } else if (pieces_ > 1 && local_stride == block && remote_stride == block) {
        first_.bytes = bytes_;
        pieces_ = 1;
    }
}

Layout::Layout(std::vector<Piece>&& list) : list_(std::move(list)) {
    std::size_t total = 0;
    bool any_empty = false;
    for (const Piece& piece : list_) {
        if (__builtin_add_overflow(total, piece.bytes, &total)) total = SIZE_MAX;
        any_empty = any_empty || piece.bytes == 0;
    }
    if (any_empty) std::erase_if(list_, [](const Piece& piece) { return piece.bytes == 0; });
    pieces_ = list_.size();
    bytes_ = total;
}

void Layout::check(const Key& key, Rights needed) const {
    check_piece(first_, key, needed);
    for (const Piece& piece : list_) check_piece(piece, key, needed);
    if (!list_.empty() || pieces_ < 2) return;
    reach_of(pieces_, first_.bytes, local_stride_);
    const Reach reach = reach_of(pieces_, first_.bytes, remote_stride_);
    if (reach.below > first_.offset) {
        throw Error(Fault::out_of_range,
                    "{} blocks at a stride of {} bytes from offset {} run past the region's start",
                    pieces_, remote_stride_, first_.offset);
    }
    key.check(first_.offset - reach.below, reach.bytes, needed);
}

Piece Layout::block_at(std::size_t index) const {
    const auto steps = static_cast<std::ptrdiff_t>(index);
    return {static_cast<std::byte*>(first_.local) + (steps * local_stride_),
            first_.offset + static_cast<std::size_t>(steps * remote_stride_), first_.bytes};
}

Piece Layout::rest() const { return again_.empty() ? beyond(at(index_), done_) : again_.back(); }

std::optional<Piece> Layout::upcoming(std::size_t ahead) const {
    if (ahead < again_.size()) return again_[again_.size() - 1 - ahead];
    ahead -= again_.size();
    if (ahead >= pieces_ - index_) return std::nullopt;
    return beyond(at(index_ + ahead), ahead == 0 ? done_ : 0);
}

void Layout::advance(std::size_t bytes) {
    if (!again_.empty()) {
        again_.back() = beyond(again_.back(), bytes);
        if (again_.back().bytes == 0) again_.pop_back();
        return;
    }
    done_ += bytes;
    if (done_ < at(index_).bytes) return;
    ++index_;
    done_ = 0;
}

void Layout::copy_through(std::byte* mapped, bool write, std::size_t enough) {
    for (std::size_t done = 0; !finished() && done < enough;) {
        Piece piece = rest();
        done += piece.bytes = std::min(piece.bytes, enough);
        advance(piece.bytes);
        auto* const local = static_cast<std::byte*>(piece.local);
        std::byte* const remote = mapped + piece.offset;
        cpu::copy(write ? remote : local, write ? local : remote, piece.bytes);
    }
    if (!write) cpu::finish_loads();
}

}  // namespace farside::rma
