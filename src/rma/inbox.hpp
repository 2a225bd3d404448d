#pragma once

#include <cstdint>
#include <mutex>
#include <unordered_map>

#include "base/codec.hpp"

namespace farside::rma {

// Letters that peers have sent, until they are read. Each box is a queue of bytes, which needs no
// setting up. Any thread may use it.
class Inbox {
  public:
    void deliver(std::uint64_t box, ByteView text) {
        const std::scoped_lock lock(mutex_);
        Blob& held = boxes_[box];
        held.insert(held.end(), text.begin(), text.end());
    }

    // Fills `to` with the box's first bytes, if that many have come.
    bool try_take(std::uint64_t box, std::span<std::byte> to) {
        if (to.empty()) return true;
        const std::scoped_lock lock(mutex_);
        const auto found = boxes_.find(box);
        if (found == boxes_.end() || found->second.size() < to.size()) return false;
        Blob& held = found->second;
        std::memcpy(to.data(), held.data(), to.size());
        held.erase(held.begin(), held.begin() + std::ssize(to));
        if (held.empty()) boxes_.erase(found);
        return true;
    }

  private:
    std::mutex mutex_;
    std::unordered_map<std::uint64_t, Blob> boxes_;
};

}  // namespace farside::rma
