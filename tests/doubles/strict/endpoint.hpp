#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <map>
#include <optional>
#include <random>
#include <vector>

#include "provider.hpp"

namespace strict {

using Name = std::array<char, 32>;
using Bytes = std::span<std::byte>;

enum class Kind : std::uint8_t { send, write, read, answer };

struct Header {
    Kind kind;
    Name from;
    std::uint64_t serial;
    fi_rma_iov remote;
    std::uint64_t immediate;
    bool has_immediate;
    bool refused;  // of an answer
};

struct Packet {
    Header header{};
    std::vector<std::byte> data;
};

struct Posted {
    Kind kind = Kind::send;
    Name to{};
    Bytes local;
    void* descriptor = nullptr;
    fi_rma_iov remote{};
    void* context = nullptr;
    bool awaits_answer = false;
    std::uint64_t serial = 0;
    std::vector<std::byte> answer;  // what an answer, or an injected send, carries
    bool injected = false;
    bool refused = false;
    std::optional<std::uint64_t> immediate;
};

using Time = std::chrono::steady_clock;
struct Straggler {
    Time::time_point due;
    Name to;
    std::vector<std::byte> packet;
};

struct AddressVector : fid_av {
    std::vector<Name> names;
    std::set<std::size_t> removed;

    std::size_t size() const { return names.size() - removed.size(); }
};

struct Endpoint;
struct Queue : fid_cq {
    std::size_t size = 0;
    int socket = -1;
    Endpoint* endpoint = nullptr;
    std::deque<fi_cq_err_entry> entries;
};

struct Endpoint : fid_ep {
    Domain* domain = nullptr;
    AddressVector* av = nullptr;
    Queue* queue = nullptr;
    bool has_event_queue = false;
    bool owes_post = false;  // it has said that more follow
    std::size_t number = 0;  // in the order of opening
    Name name{};
    std::mt19937 random{1};
    std::uint64_t serials = 0;
    std::uint64_t latest_sent = 0;
    std::size_t in_send_queue = 0;
    std::vector<Posted> leaving;
    std::map<std::uint64_t, Posted> unanswered;
    std::deque<Straggler> stragglers;
    std::vector<Packet> arrived;
    std::deque<Posted> receives;
    std::vector<std::byte> buffer = std::vector<std::byte>(sizeof(Header) + 100'000);
};

inline sockaddr_un socket_address(const Name& name) {
    sockaddr_un address{AF_UNIX, {}};
    std::ranges::copy(name, &address.sun_path[1]);
    return address;
}

inline constexpr unsigned char scribble = 0xa5;

inline std::span<unsigned char> providers_part(void* context) {
    const std::size_t bytes = (rules().mode & FI_CONTEXT) != 0 ? sizeof(fi_context) : 0;
    return {static_cast<unsigned char*>(context), bytes};
}

inline std::uint64_t local_access(Kind kind) {
    if (kind == Kind::send) return FI_SEND;
    return kind == Kind::write ? FI_WRITE : FI_READ;
}

// Takes in what has arrived, and sends some of what has been posted.
void progress(Endpoint& self);

}  // namespace strict
