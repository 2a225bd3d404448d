#pragma once

// Two copies of the plugin in this process, and a connection from one to the other. The environment
// chooses their rails.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <map>

#include "frontends/cxx/bytes.hpp"
#include "net.hpp"

namespace harness {

using farside::noise;
using farside::same;
using Blob = std::vector<std::byte>;
using Environment = std::map<std::string, std::string>;

// The sizes that go in a message, and by a put.
inline constexpr std::size_t small = 24;
inline constexpr std::size_t large = 300'001;

// A new copy, which has started with those variables set.
void* start_plugin(const Environment& variables = {});
// Two that tests share, since they are slow to start.
std::array<void*, 2> shared_plugins();
// A short timeout.
Environment impatient();

testing::AssertionResult fails(const std::function<void()>& body, Result result,
                               const std::string& text);

struct Pipe {
    static constexpr std::size_t room = 4 << 20;

    explicit Pipe(int version = 12, std::array<void*, 2> plugins = shared_plugins(),
                  std::array<int, 2> devices = {});
    Pipe(const Pipe&) = delete;
    Pipe& operator=(const Pipe&) = delete;
    ~Pipe();

    // Registers `source` and `sink` again, as that kind of memory.
    void make_memory(Pointer from, Pointer to);
    Wanted from(std::size_t bytes, std::size_t offset = 0, int tag = 0) {
        return {Bytes(source).subspan(offset, bytes), source_memory, tag};
    }
    Wanted into(std::size_t bytes, std::size_t offset = 0, int tag = 0) {
        return {Bytes(sink).subspan(offset, bytes), sink_memory, tag};
    }

    // The other end is left to its own thread meanwhile.
    void* send(const Wanted& data) const;
    void* receive(const std::vector<Wanted>& group) const;
    int finish_send(void* request) const;
    std::vector<int> finish_receive(void* request) const;
    // One message, into a larger buffer. It checks the sizes, the data and the byte after them.
    testing::AssertionResult carries(std::size_t bytes);

    Net near;
    Net far;
    Blob source;
    Blob sink = Blob(room);
    void* sender = nullptr;
    void* receiver = nullptr;
    void* source_memory = nullptr;
    void* sink_memory = nullptr;

  private:
    std::size_t carried_ = 0;
};

}  // namespace harness
