#pragma once

#include "base/list.hpp"
#include "rma/wire/batch.hpp"
#include "rma/wire/extent.hpp"
#include "transport/rail.hpp"

namespace farside {
class Staging;
}

namespace farside::rma {

struct Binding;
struct Lane;
struct Request;

// One message, transfer or copy that is under way, with all that it takes to try it again. It lasts
// until it has been answered, and both the rail and the copy worker have let go of it.
struct Part {
    enum class Type : std::uint8_t {
        batch,
        reminder,  // an empty batch, which asks for the answers to earlier ones
        lease,
        signal,  // that has left before its data had arrived
        stripe,  // in a message
        transfer,
        withdrawal,  // what a transfer becomes when it fails
        copy,        // across memory
    };
    enum class State : std::uint8_t {
        loose,    // nobody has it but its window, if that does
        copying,  // the copy worker has it
        waiting,  // its lane has it, until the rail has room
        posted,   // the rail has it, and may touch the caller's memory
        paused,   // until the next tick
    };

    bool is_bulk() const { return type == Type::stripe || type == Type::transfer; }
    bool is_answered_by_ack() const {
        if (type == Type::stripe) return write;
        return type == Type::reminder || type == Type::signal ||
               (type == Type::batch && batch.fetched() == 0);
    }
    bool is_list() const { return !extents.empty(); }
    // Makes it a list.
    [[gnu::always_inline]] void add(const Piece& next) {
        if (!is_list()) note(piece);
        note(next);
        piece.bytes += next.bytes;
    }
    [[gnu::always_inline]] void note(const Piece& each) {
        extents.emplace_back() = {each.offset, each.bytes};
        buffers.emplace_back(static_cast<std::byte*>(each.local), each.bytes);
    }
    template <typename Visit>
    void for_each_piece(Visit visit) const {
        if (!is_list()) visit(piece);
        for (std::size_t i = 0; i < extents.size(); ++i)
            visit(Piece{buffers[i].data(), extents[i].offset, extents[i].bytes});
    }
    // Where the rail reads or writes the piece.
    os::Bytes host_memory() const {
        return {staging != nullptr ? staged.data() : static_cast<std::byte*>(piece.local),
                piece.bytes};
    }

    Type type = Type::batch;
    State state = State::loose;
    bool in_window = false;
    bool has_left = false;  // at least once
    bool gathered = false;  // when it last did
    bool prompt = false;
    bool write = false;
    bool taken_back = false;
    bool in_tail = false;      // it is one of the last transfers before a signal
    std::uint8_t counter = 0;  // for which it has been posted, if any
    std::uint8_t follows = 0;
    std::uint8_t rail = 0;      // the peer's, of a transfer
    std::uint16_t epoch = 0;    // in which it last left
    std::uint32_t left_at = 0;  // in ticks
    std::uint64_t number = 0;
    std::uint64_t key = 0;         // of a transfer, or the id of a lease
    std::size_t ended_before = 0;  // its lane's count of stripes, when it last left
    Request* request = nullptr;    // null for a lease and for a reminder
    Binding* binding = nullptr;    // null for a reminder
    Lane* lane = nullptr;          // that it last took
    Batch batch;
    Piece piece{};                // of a list, it has the first's place and the size of all
    std::vector<Extent> extents;  // the two sides of a list
    std::vector<os::Bytes> buffers;
    Staging* staging = nullptr;  // if the piece is a GPU's, which `staged` then stands in for
    Buffer staged;
    std::shared_ptr<RailMemory> memory;  // that holds the piece

    ListHook<Part> hook;  // by its state
    Part* next_free = nullptr;
};

using PartList = List<Part, &Part::hook>;

}  // namespace farside::rma
