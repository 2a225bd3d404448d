#pragma once

#include <farside/farside.hpp>
#include <optional>
#include <span>
#include <string>

#include "farside/check/json.hpp"
#include "gpu/cuda.hpp"

namespace farside::check {

struct MemoryKind {
    enum class Source : std::uint8_t { allocated, registered, gpu };

    Source source = Source::allocated;
    int gpu = 0;
};

// Some memory of one engine. It tests the way to its like on the next host, and the previous host
// tests the way to it. Failures are thrown.
class Trial {
  public:
    enum class Direction : std::uint8_t { write, read };

    // The place in the ring decides which bytes it sends.
    Trial(Engine engine, MemoryKind kind, std::size_t place);

    const Region& region() const { return region_; }
    // For the previous host's connect().
    Json offer() const;
    // Does not wait, so that lanes which never answer take one timeout between them.
    void connect(const Json& offer, const std::string& host);
    // Writes, reads and updates. Returns false if what it reads is wrong.
    bool exchange(std::size_t next_place);
    // Whether this lacks what the previous host's exchange() writes.
    bool was_spoiled(std::size_t previous_place) const;

    // In Gbit/s, for all of them at once.
    static double measure(std::span<Trial* const> trials, Direction direction);

  private:
    void copy(void* to, const void* from, std::size_t bytes) const;
    Blob contents(std::size_t offset, std::size_t bytes) const;
    Region make_region();
    const RemoteRegion& partner() const;
    void flush() const;
    double measure_until(Deadline end, Direction direction) const;

    Engine engine_;
    MemoryKind kind_;
    Blob own_memory_;
    gpu::Memory gpu_memory_;
    Region region_;
    Stream stream_;
    std::optional<RemoteRegion> far_;
};

}  // namespace farside::check
