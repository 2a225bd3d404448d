#pragma once

#include <cstddef>
#include <farside/types.hpp>
#include <optional>
#include <span>
#include <vector>

#include "memory/key.hpp"

namespace farside::rma {

// The pieces of a put or a get, and how far it has got through them.
class Layout {
  public:
    Layout() = default;
    explicit Layout(Piece whole) : Layout(whole, 1, 0, 0) {}
    // `first` and the blocks that follow it.
    Layout(Piece first, std::size_t blocks, std::ptrdiff_t local_stride,
           std::ptrdiff_t remote_stride);
    // Copies the list.
    explicit Layout(std::span<const Piece> list) : Layout(std::vector(list.begin(), list.end())) {}
    explicit Layout(std::vector<Piece>&& list);

    // Throws unless every piece has a buffer, and the key allows it.
    void check(const Key& key, Rights needed) const;

    std::size_t pieces() const { return pieces_; }
    Piece at(std::size_t index) const { return list_.empty() ? block_at(index) : list_[index]; }
    // SIZE_MAX if that overflows.
    std::size_t bytes() const { return bytes_; }
    // As if all later pieces were as long as the current one.
    std::size_t estimate_rest() const {
        return rest().bytes + (index_ < pieces_ ? whole_bytes() * (pieces_ - index_ - 1) : 0);
    }
    // What its copy of a list takes.
    std::size_t list_bytes() const { return list_.size() * sizeof(Piece); }
    // Whether all that is left is pieces of one size.
    bool is_uniform() const { return list_.empty() && again_.empty(); }

    bool finished() const { return index_ == pieces_ && again_.empty(); }
    // What is left of the current piece.
    Piece rest() const;
    // The size of that whole piece.
    std::size_t whole_bytes() const {
        return again_.empty() ? at(index_).bytes : again_.back().bytes;
    }
    // The piece that comes so many after rest(), if there is one.
    std::optional<Piece> upcoming(std::size_t ahead) const;
    void advance(std::size_t bytes);
    // Advances past whole blocks for as long as take(block) returns true. It must be uniform.
    template <typename Take>
    [[gnu::always_inline]] void take_blocks(Take take) {
        if (done_ != 0 || finished()) return;
        // In locals, since a store of bytes could otherwise change any member.
        const auto [local_step, remote_step] = std::pair(local_stride_, remote_stride_);
        std::size_t left = pieces_ - index_;
        for (Piece block = at(index_); take(block) && --left != 0;) {
            block.local = static_cast<std::byte*>(block.local) + local_step;
            block.offset += static_cast<std::size_t>(remote_step);
        }
        index_ = pieces_ - left;
    }
    // The same for any layout. It stops at a piece that has been begun, or put back.
    template <typename Take>
    [[gnu::always_inline]] void take_pieces(Take take) {
        if (done_ != 0 || !again_.empty()) return;
        std::size_t index = index_;
        while (index != pieces_ && take(at(index))) ++index;
        index_ = index;
    }
    // For a part whose transfer has failed. It comes next.
    void put_back(const Piece& part) { again_.push_back(part); }

    // Does what is left with loads and stores, but stops once it has done `enough` bytes.
    void copy_through(std::byte* mapped, bool write, std::size_t enough = SIZE_MAX);

  private:
    Piece block_at(std::size_t index) const;

    Piece first_{};
    std::ptrdiff_t local_stride_ = 0;
    std::ptrdiff_t remote_stride_ = 0;
    std::vector<Piece> list_;  // without its empty pieces
    std::vector<Piece> again_;
    std::size_t pieces_ = 0;
    std::size_t bytes_ = 0;
    std::size_t index_ = 0;
    std::size_t done_ = 0;  // of the current piece
};

}  // namespace farside::rma
