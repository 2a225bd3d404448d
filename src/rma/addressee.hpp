#pragma once

#include <cstdint>

#include "base/codec.hpp"

namespace farside::rma {

// Takes the letters that peers send, each peer's in order.
class Addressee {
  public:
    // Runs under the engine's lock. To refuse a letter, and the rest of its batch, it throws.
    virtual void deliver(std::uint64_t box, ByteView text) = 0;

  protected:
    Addressee() = default;
    Addressee(const Addressee&) = default;
    Addressee& operator=(const Addressee&) = default;
    ~Addressee() = default;
};

}  // namespace farside::rma
