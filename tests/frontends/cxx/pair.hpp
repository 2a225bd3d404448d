#pragma once

// Two engines, of which the target is served only by its own thread. The environment chooses the
// rails, and EXPECT_LARGE names the protocol that a large transfer should take on them.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <cstdlib>
#include <farside/farside.hpp>
#include <optional>
#include <random>
#include <span>
#include <stdexcept>

#include "bytes.hpp"

namespace farside {

using namespace std::chrono_literals;

inline void PrintTo(const Status& status, std::ostream* out) {
    *out << "fault " << static_cast<int>(status.fault) << ": " << status.message;
}

inline Deadline soon() { return std::chrono::steady_clock::now() + 60s; }

template <typename T>
T need(Result<T> result) {
    return result.value();
}

inline testing::AssertionResult is(const Status& status, Fault fault,
                                   const std::string& text = "") {
    if (status.fault == fault && status.message.find(text) != std::string::npos) {
        return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << testing::PrintToString(status);
}
inline testing::AssertionResult ends(const Completion& completion, Fault fault = Fault::none) {
    return is(completion.wait(soon()), fault);
}
inline testing::AssertionResult flushes(const Stream& stream, Fault fault = Fault::none) {
    return is(stream.flush(soon()), fault);
}

inline Blob contents(const Region& region) {
    return {region.data(), region.data() + region.size()};
}

inline Protocol expected_for_large() {
    const char* const given = std::getenv("EXPECT_LARGE");
    const std::string_view name = given == nullptr ? "rdma" : given;
    if (name == "software") return Protocol::software;
    return name == "cross_memory" ? Protocol::cross_memory : Protocol::rdma;
}

inline bool on_network() {
    const char* const transport = std::getenv("FARSIDE_TRANSPORT");
    return transport != nullptr &&
           (transport == std::string_view("ofi") || transport == std::string_view("tcp"));
}

// An emulator sets a long timeout, and needs more than the usual short one too.
inline std::string usual_timeout() {
    const char* const given = std::getenv("FARSIDE_TIMEOUT");
    return given == nullptr ? "10" : given;
}
inline std::chrono::milliseconds impatience() {
    return std::chrono::milliseconds(static_cast<long>(std::stod(usual_timeout()) * 150));
}

inline Engine impatient_engine() {
    const std::string usual = usual_timeout();
    setenv("FARSIDE_TIMEOUT",
           std::to_string(std::chrono::duration<double>(impatience()).count()).c_str(), 1);
    const Result<Engine> engine = Engine::open();
    setenv("FARSIDE_TIMEOUT", usual.c_str(), 1);
    return need(engine);
}

class Pair : public testing::Test {
  protected:
    // Tests share the engines, since they are slow to open, but not the peer.
    static void SetUpTestSuite() {
        engines().push_back(need(Engine::open()));
        engines().push_back(need(Engine::open()));
    }
    static void TearDownTestSuite() { engines().clear(); }
    static std::vector<Engine>& engines() {
        static std::vector<Engine> both;
        return both;
    }

    RemoteRegion reach(const Region& region) const { return need(peer.unpack(region.key())); }

    Engine initiator = engines().at(0);
    Engine target = engines().at(1);
    Peer peer = need(initiator.add_peer(target.address()));
    Stream stream = initiator.new_stream();
};

// The contract holds both for memory that Farside allocates and for the program's own.
class Contract : public Pair, public testing::WithParamInterface<bool> {
  protected:
    static bool allocated() { return GetParam(); }

    // Zeroes.
    Region make_region(std::size_t bytes, Rights rights = Rights::read_write) {
        if (allocated()) return need(target.allocate(bytes, rights));
        return need(target.register_memory(owned_.emplace_back(bytes).data(), bytes, {rights}));
    }

  private:
    std::vector<Blob> owned_;
};

// The sizes at which the protocol changes, on one rail or another.
inline constexpr std::size_t small = 24;
inline constexpr std::size_t large = 300'001;

}  // namespace farside
