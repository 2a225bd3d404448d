#pragma once

// Copies of the plugin in this process as the ranks of one group, each with a window for data and
// one for signals. With DOUBLE_WITH_GDRCOPY those are on a GPU.

#include <deque>

#include "pipe.hpp"
#include "rank.hpp"

namespace harness {

struct Ranks {
    static constexpr std::size_t room = 4 << 20;
    struct Member : Rank {
        using Rank::Rank;
        std::uint64_t signal(std::size_t index) const;

        std::shared_ptr<std::byte> memory;
        Bytes data;
        void* window = nullptr;
        void* signals = nullptr;
    };

    explicit Ranks(const std::vector<void*>& plugins, int version = 14);
    Ranks(const Ranks&) = delete;
    Ranks& operator=(const Ranks&) = delete;
    ~Ranks();

    // Calls it on a thread for each rank, and throws what the lowest has thrown.
    void together(const std::function<void(Member& member, int rank)>& body);

    // Rank 0 sends rank 1 rounds of puts on two contexts, with signals of both kinds. Whenever rank
    // 1 sees a signal, it checks all that the signal stands for. `meanwhile` runs while a round is
    // on its way.
    void check_signals(std::size_t rounds,
                       const std::function<void(std::size_t round)>& meanwhile = nullptr);

    std::deque<Member> all;
    Pointer pointer;
};

}  // namespace harness
