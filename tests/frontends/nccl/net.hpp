#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

// A network plugin as NCCL sees it. It shares no declaration with ours, so that a mistake in those
// shows. The benchmark uses it too.
namespace harness {

using Bytes = std::span<std::byte>;
using Handle = std::array<std::byte, 128>;
using Clock = std::chrono::steady_clock;

// NOLINTBEGIN(*-enum-size): NCCL's are ints
enum Result : int {
    success = 0,
    system_error = 2,
    invalid_argument = 4,
    invalid_usage = 5,
    remote_error = 6
};
enum Pointer : int { host = 1, cuda = 2, dma_buf = 4 };
// NOLINTEND(*-enum-size)

// A result other than success. Its text is the warning that came with it.
struct Failure : std::runtime_error {
    Failure(int code, const std::string& warning) : std::runtime_error(warning), result(code) {}
    int result;
};

// What any plugin has logged since the last call. Warnings begin with "WARN ".
std::vector<std::string> take_log();

// Calls a function of a plugin's table, and throws unless it succeeds.
void expect_success(const std::function<int()>& call);
void logger(int level, unsigned long subsystems, const char* file, int line, const char* format,
            ...);

struct Properties {
    std::string name;
    std::string pci_path;
    std::uint64_t guid = 0;
    int pointers = 0;
    int speed = 0;
    int most_connections = 0;
    int most_grouped = 0;
    int offload = 0;
    std::vector<int> members;
    std::size_t largest_send = 0;
    bool forces_flush = false;
};

struct Wanted {
    Bytes buffer;
    void* memory = nullptr;
    int tag = 0;
};

class Net {
  public:
    // NCCL loads a plugin once. A copy is another, with settings and an engine of its own.
    static void* load(const std::string& path);
    static void* load_copy(const std::string& path);

    Net(void* library, int version);
    Net(const Net&) = delete;
    Net& operator=(const Net&) = delete;
    ~Net();

    std::string name() const { return static_cast<const char*>(table_[0]); }
    int devices() const;
    Properties properties(int device) const;
    int fuse(const std::vector<int>& members) const;

    void* listen(Handle& handle, int device = 0) const;
    // These two, and those that start a request, may return null for "call again".
    void* connect(Handle& handle, int device = 0) const;
    void* accept(void* listener) const;

    void* add_memory(void* connection, Bytes range, int pointer = host) const;
    void* add_dma_buf(void* connection, Bytes range, std::uint64_t offset, int fd) const;
    void remove_memory(void* connection, void* memory) const;

    void* send(void* sender, const Wanted& data) const;
    void* receive(void* receiver, std::span<const Wanted> group, bool optional = false) const;
    void* flush(void* receiver, const Wanted& received) const;
    bool test(void* request, int* sizes = nullptr) const;

    void close_sender(void* sender) const;
    void close_receiver(void* receiver) const;
    void close_listener(void* listener) const;

  private:
    template <typename... Arguments>
    void call(std::size_t slot, Arguments... arguments) const;

    void* const* table_;
    int version_;
    void* context_ = nullptr;
};

// Returns the first result that is not null or false. Throws if that takes far too long.
template <typename Attempt>
auto retry(Attempt attempt) {
    const Clock::time_point deadline = Clock::now() + std::chrono::minutes(2);
    for (unsigned tries = 1;; ++tries) {
        if (const auto result = attempt()) return result;
        if (tries % 1024 == 0 && Clock::now() > deadline) throw std::runtime_error("it hangs");
    }
}

}  // namespace harness
