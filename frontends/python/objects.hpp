// What Python's objects hold. Each is used and destroyed with the interpreter's lock.
#pragma once

#include <map>

#include "cxx/access.hpp"
#include "python/buffer.hpp"

namespace farside::python {

// A region, and what keeps its memory in place.
class Memory {
  public:
    Memory(const Region& region, std::optional<Buffer> buffer)
        : buffer_(std::move(buffer)), region_(region) {}
    Memory(const Memory&) = delete;
    Memory& operator=(const Memory&) = delete;
    // It waits for peers.
    ~Memory() {
        without_gil([this] { region_.reset(); });
    }

    const Region& region() const { return *region_; }  // NOLINT(*-optional-access)
    bool is_writable() const { return !buffer_ || buffer_->writable; }
    bool is_on_gpu() const { return !detail::inside(region()).key.in_host_memory(); }

  private:
    std::optional<Buffer> buffer_;
    std::optional<Region> region_;
};
using Memories = std::vector<std::shared_ptr<Memory>>;

// What an operation must not outlive.
struct Needs {
    std::optional<Buffer> buffer = std::nullopt;
    Memories memories = {};
    std::shared_ptr<void> more = nullptr;
};

// An engine, and what its operations need until they end.
class Owner {
  public:
    explicit Owner(const Engine& engine) : engine_(engine) {}
    Owner(const Owner&) = delete;
    Owner& operator=(const Owner&) = delete;
    ~Owner();

    // Throws in a forked child.
    void check() const;
    const Engine& engine() const {
        check();
        return *engine_;  // NOLINT(*-optional-access)
    }

    std::shared_ptr<Memory> register_memory(os::Bytes range, Rights rights, std::optional<int> gpu,
                                            std::optional<Buffer> buffer);
    // The engine knows a GPU's memory only by its regions, so this may register it.
    Needs borrow(nb::handle source, bool to_write);

    // Returns a number for forget().
    std::uint64_t keep(const Completion& operation, Needs needs);
    // For one that has ended.
    void forget(std::uint64_t number);
    void forget_all_ended();
    // Cancels the operations that use it, and returns once they have ended. Nothing else may hold
    // it.
    void withdraw(const std::shared_ptr<Memory>& memory);
    std::vector<Completion> unfinished_on(const Stream& stream);

  private:
    struct Pending {
        Completion operation;
        Needs needs;
    };

    static bool has_ended(const Completion& operation) {
        return detail::Access::stream_of(operation).has_ended(detail::Access::ticket_of(operation));
    }
    // NOLINTNEXTLINE(*-optional-access)
    bool is_inherited() const { return detail::Access::engine(*engine_).is_inherited(); }

    std::optional<Engine> engine_;
    std::vector<std::weak_ptr<Memory>> on_gpus_;
    std::map<std::uint64_t, Pending> pending_;
    std::uint64_t last_number_ = 0;
    std::size_t next_sweep_ = 0;
};

// One of the C++ API's handles, as a Python object.
template <typename Handle>
struct Bound {
    const Handle& get() const {
        owner->check();
        return handle;
    }

    std::shared_ptr<Owner> owner;
    Handle handle;
};

struct PyEngine {
    std::shared_ptr<Owner> owner;
};
struct PyRegion : Bound<std::shared_ptr<Memory>> {
    // Throws if it is closed.
    const std::shared_ptr<Memory>& memory() const;
};
using PyPeer = Bound<Peer>;
using PyRemoteRegion = Bound<RemoteRegion>;
using PyStream = Bound<Stream>;
struct PyCompletion : Bound<Completion> {
    std::uint64_t number = 0;
    std::shared_ptr<std::uint64_t> old = nullptr;  // of an atomic
};
struct PyLocalPages {
    Memories memories;  // they go last, since that may wait
    Bound<LocalPages> pages;
};
using PyRemotePages = Bound<RemotePages>;

using Notify = std::optional<nb::bytes>;
std::optional<rma::Notice> notice_of(rma::Peer& peer, const Notify& notify);
// Throws if the keys do not allow it.
PyCompletion start(const PyStream& stream, std::vector<rma::Work> works, Needs needs);

// What asyncio's side of a call returns.
template <typename... Arguments>
nb::object call_waiting(const char* function, Arguments&&... arguments) {
    return nb::module_::import_("farside._waiting")
        .attr(function)(std::forward<Arguments>(arguments)...);
}

void bind_memory(nb::module_& module);
void bind_streams(nb::module_& module);
void bind_engine(nb::module_& module);
void bind_address_maps(nb::module_& module);

}  // namespace farside::python
