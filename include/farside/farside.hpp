// Farside's C++ API: read, write and update the memory of another process. Link with -lfarside.
//
// Errors are values. Any thread may use any object. Copies share what they refer to, which lasts
// until the last of them goes, so objects may be destroyed in any order.
#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <stdexcept>
#include <utility>

#include "types.hpp"
#include "version.hpp"

#pragma GCC visibility push(default)
namespace farside {

using Deadline = std::chrono::steady_clock::time_point;
using PageIndices = std::span<const std::int64_t>;
// Bytes for an operation's target, which gets them as an Event once the data has arrived.
using Notification = std::optional<std::span<const std::byte>>;

// What a Result throws when it is asked for a value that it lacks.
class Failure : public std::runtime_error {
  public:
    explicit Failure(const Status& status)
        : std::runtime_error(status.message), fault_(status.fault) {}

    Fault fault() const { return fault_; }

  private:
    Fault fault_;
};

// A value, or why there is none.
template <typename T>
class [[nodiscard]] Result {
  public:
    Result(T value) : value_(std::move(value)) {}
    Result(Status failure) : status_(std::move(failure)) {}

    bool ok() const { return value_.has_value(); }
    const Status& status() const { return status_; }
    // These throw a Failure unless ok().
    T& value() & { return value_ ? *value_ : throw Failure(status_); }
    const T& value() const& { return value_ ? *value_ : throw Failure(status_); }
    T value() && { return std::move(value()); }

  private:
    std::optional<T> value_;
    Status status_;
};

namespace detail {
struct Access;

// What an object refers to. Moving one copies it, so that none is ever left empty. Each class has
// a base of its own, or one could be made from another.
template <typename Class>
class Handle {  // NOLINT(*-crtp-*): only the library makes one
  public:
    Handle(const Handle&) = default;  // NOLINT(*-crtp-*)
    Handle& operator=(const Handle&) = default;
    ~Handle() = default;

  private:
    friend struct Access;
    Handle(std::shared_ptr<void> engine, std::shared_ptr<void> object)
        : engine_(std::move(engine)), object_(std::move(object)) {}

    std::shared_ptr<void> engine_;
    std::shared_ptr<void> object_;
};
}  // namespace detail

// Memory that peers may reach. Destroying it revokes its key: after that, nothing touches it.
class Region : public detail::Handle<Region> {
  public:
    std::byte* data() const;
    std::size_t size() const;
    // Give these bytes, by any means, to those who may use the region.
    const Blob& key() const;
};

// A peer's region.
class RemoteRegion : public detail::Handle<RemoteRegion> {
  public:
    std::size_t size() const;
    MemoryType type() const;
    Rights rights() const;
    // Where it is mapped here, or null.
    std::byte* pointer() const;

    // How a put or get of that size from host memory will travel. It connects, and so may wait.
    Result<Path> explain(std::size_t bytes) const;
};

// Another process's engine. It is connected at first use.
class Peer : public detail::Handle<Peer> {
  public:
    Result<RemoteRegion> unpack(std::span<const std::byte> key) const;
    // Fails its pending and later operations.
    void drop() const;

    // The same as its engine's id().
    std::uint64_t id() const;
    // From now on it must answer even while it has no operations, and its loss is an Event.
    void watch() const;
};

// Pages of one size in a Region or a RemoteRegion. All in bytes.
template <typename Memory>
struct Pool {
    Memory region;
    std::size_t page_bytes = 0;
    std::size_t offset = 0;  // of the first page
    std::size_t stride = 0;  // from the start of one page to the next. 0 means page_bytes
    std::size_t pages = 0;   // 0 means as many as fit
};

// The pages of some pools, numbered from 0 through all of them. It keeps their regions.
class LocalPages : public detail::Handle<LocalPages> {
  public:
    static Result<LocalPages> of(std::span<const Pool<Region>> pools);
    std::size_t size() const;
};

// The same for pools of one peer.
class RemotePages : public detail::Handle<RemotePages> {
  public:
    static Result<RemotePages> of(std::span<const Pool<RemoteRegion>> pools);
    std::size_t size() const;
};

// The end of one operation. Its buffers must stay until then. It may be ignored.
class Completion : public detail::Handle<Completion> {
  public:
    // Whether the operation has ended, well or not.
    bool test() const;
    Status wait(Deadline deadline) const;

    // Has it end as soon as it can, with Fault::cancelled and without its signal or notification.
    // If it is too late for that, it ends as it would have. Wait for it before reusing its memory.
    void cancel() const;
    // Its end will be an Event with that tag, even if it has ended already.
    void watch(std::uint64_t tag) const;
};

// A sequence of operations. They start at once, and may end in any order. A put has ended when the
// target can see its data. Local buffers need no registration, unless they are a GPU's.
class Stream : public detail::Handle<Stream> {
  public:
    Completion put(const RemoteRegion& to, std::size_t offset, const void* from,
                   std::size_t bytes) const;
    Completion put(const RemoteRegion& to, std::size_t offset, const void* from,
                   const Strides& strides) const;
    Completion put(const RemoteRegion& to, std::span<const Piece> pieces) const;

    Completion get(const RemoteRegion& from, std::size_t offset, void* to, std::size_t bytes) const;
    Completion get(const RemoteRegion& from, std::size_t offset, void* to,
                   const Strides& strides) const;
    Completion get(const RemoteRegion& from, std::span<const Piece> pieces) const;

    // These send a notification once the data has arrived, and end when the target has it.
    Completion put(const RemoteRegion& to, std::span<const Piece> pieces,
                   std::span<const std::byte> notification) const;
    Completion get(const RemoteRegion& from, std::span<const Piece> pieces,
                   std::span<const std::byte> notification) const;
    Completion notify(const Peer& peer, std::span<const std::byte> notification) const;

    // Each page that the first indices name is paired with the one that the second name there.
    Completion put(const RemotePages& to, PageIndices to_indices, const LocalPages& from,
                   PageIndices from_indices, Notification notification = std::nullopt) const;
    Completion get(const RemotePages& from, PageIndices from_indices, const LocalPages& to,
                   PageIndices to_indices, Notification notification = std::nullopt) const;

    // The word's old value goes to `old`. `expected` is for compare_swap.
    Completion atomic64(const RemoteRegion& region, std::size_t offset, AtomicOp op,
                        std::uint64_t operand, std::uint64_t* old = nullptr,
                        std::uint64_t expected = 0) const;
    Completion atomic32(const RemoteRegion& region, std::size_t offset, AtomicOp op,
                        std::uint32_t operand, std::uint32_t* old = nullptr,
                        std::uint32_t expected = 0) const;

    // A put, and once its data has arrived an atomic on a 64-bit word.
    Completion put_signal(const RemoteRegion& to, std::size_t offset, const void* from,
                          std::size_t bytes, const RemoteRegion& signal, std::size_t signal_offset,
                          AtomicOp op, std::uint64_t operand) const;

    // Later operations start only when the earlier ones have ended. If one of those failed, they
    // are cancelled until a flush has reported it.
    void fence() const;
    // Waits for all earlier operations, and returns the first failure since the last flush.
    Status flush(Deadline deadline) const;
};

// This process's way in and out. It serves peers from a thread of its own.
class Engine : public detail::Handle<Engine> {
  public:
    // Reads the settings from the environment.
    static Result<Engine> open();
    static Result<Engine> open(const EngineOptions& options);

    // Give these bytes to peers.
    const Blob& address() const;
    // What peers know it by, in their events. It is no secret.
    std::uint64_t id() const;
    Result<Peer> add_peer(std::span<const std::byte> address) const;

    // The memory must stay mapped for as long as the region lasts.
    Result<Region> register_memory(const void* address, std::size_t bytes,
                                   const RegionOptions& options = {}) const;
    // Zeroed memory, which peers on this host reach with loads and stores.
    Result<Region> allocate(std::size_t bytes, Rights rights = Rights::read_write) const;

    // A stream keeps to a few NICs: those nearest to the GPU whose memory was last registered, or
    // else some that are near the calling process.
    Stream new_stream() const;
    // The same with those nearest to that region, which is of this engine.
    Stream new_stream(const Region& near) const;

    // Takes those that there are. If there are none, it waits for some until the deadline.
    std::vector<Event> take_events(EventKinds kinds = EventKinds::all,
                                   Deadline deadline = Deadline::min()) const;
    // It is readable for as long as there are some to take. Only poll it: the engine owns it.
    Result<int> event_descriptor(EventKinds kinds = EventKinds::all) const;
};

}  // namespace farside
#pragma GCC visibility pop
