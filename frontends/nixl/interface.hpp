// What NIXL 1.4 and 1.5 expect of a backend. Their wheels have no headers. Only layouts and the
// order of virtual functions matter, so the names here are ours, and what we never touch is opaque.
#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace farside::nixl {

// NOLINTBEGIN(performance-enum-size): their size is NIXL's
enum class Segment : int { dram, vram };
enum class Direction : int { read, write };
enum class Code : int {
    in_progress = 1,
    success = 0,
    not_posted = -1,
    invalid_parameter = -2,
    backend = -3,
    not_found = -4,
    mismatch = -5,
    not_supported = -9,
    remote_disconnect = -10,
    cancelled = -11,
};
// NOLINTEND(performance-enum-size)

using Parameters = std::unordered_map<std::string, std::string>;
using Segments = std::vector<Segment>;
using Notifications = std::vector<std::pair<std::string, std::string>>;  // each after its sender
// NIXL passes these as pointers, and never looks behind them.
enum class MemoryId : std::uintptr_t {};    // NOLINT(performance-enum-size)
enum class TransferId : std::uintptr_t {};  // NOLINT(performance-enum-size)

struct Range {
    std::uintptr_t address;
    std::size_t bytes;
    std::uint64_t device;
};
struct DescribedRange : Range {
    std::string description;
};
struct RegisteredRange : Range {
    MemoryId memory;
};
struct RangeList {
    const void* virtual_functions = nullptr;
    Segment segment = Segment::dram;
    std::vector<RegisteredRange> ranges;
};

struct TransferOptions {
    std::string notification;
    bool notifies = false;
};

struct Setup {
    std::string agent;
    std::string backend;
    const Parameters* parameters = nullptr;
    bool wants_thread = false;
    std::uint64_t thread_delay_us = 0;
    int locking = 0;
    bool wants_telemetry = false;
};

class BackendInterface {
  public:
    explicit BackendInterface(const Setup& setup)
        : backend_(setup.backend),
          parameters_(*setup.parameters),
          agent_(setup.agent),
          has_telemetry_(setup.wants_telemetry) {}
    BackendInterface(const BackendInterface&) = delete;
    BackendInterface& operator=(const BackendInterface&) = delete;
    virtual ~BackendInterface() = default;

    virtual bool reaches_other_agents() const = 0;
    virtual bool reaches_own_agent() const = 0;
    virtual bool notifies() const = 0;
    virtual Segments segments() const = 0;
    virtual Code register_memory(const DescribedRange& range, const Segment& segment,
                                 MemoryId& id) = 0;
    virtual Code deregister_memory(MemoryId id) = 0;
    virtual Code connect(const std::string& agent) = 0;
    virtual Code disconnect(const std::string& agent) = 0;
    virtual Code unload_memory(MemoryId id) = 0;
    virtual Code prepare(const Direction& direction, const RangeList& local,
                         const RangeList& remote, const std::string& agent, TransferId& id,
                         const TransferOptions* options) = 0;
    virtual Code post(const Direction& direction, const RangeList& local, const RangeList& remote,
                      const std::string& agent, TransferId& id, const TransferOptions* options) = 0;
    virtual Code check(TransferId id) = 0;
    virtual Code release(TransferId id) = 0;
    // Views are for kernels that post their own transfers.
    virtual Code prepare_remote_view() { return Code::not_supported; }
    virtual Code prepare_local_view() { return Code::not_supported; }
    virtual void release_view() {}
    virtual Code describe_memory(MemoryId id, std::string& description) = 0;
    virtual Code describe_agent(std::string& description) = 0;
    virtual Code load_agent(const std::string& agent, const std::string& description) = 0;
    virtual Code load_remote_memory(const DescribedRange& range, const Segment& segment,
                                    const std::string& agent, MemoryId& id) = 0;
    virtual Code load_own_memory(MemoryId registered, MemoryId& id) = 0;
    virtual Code take_notifications(Notifications& taken) = 0;
    virtual Code notify(const std::string& agent, const std::string& text) = 0;
    virtual Code query_storage() { return Code::not_supported; }
    virtual Code estimate_cost() { return Code::not_supported; }

  protected:
    // NIXL reads these itself.
    std::string backend_;
    Parameters parameters_;
    std::vector<std::pair<int, std::uint64_t>> telemetry_;
    std::mutex telemetry_mutex_;
    bool has_failed_to_start_ = false;
    const std::string agent_;
    const bool has_telemetry_;
};

struct Plugin {
    int interface_version;
    BackendInterface* (*create)(const Setup* setup);
    void (*destroy)(BackendInterface* backend);
    const char* (*name)();
    const char* (*version)();
    Parameters (*parameters)();
    Segments (*segments)();
};

}  // namespace farside::nixl
