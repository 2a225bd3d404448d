// One end of a benchmark of an NCCL network plugin. bench/nccl runs both.
//
// usage: nccl-bench PLUGIN FOLDER first|second latency BYTES ROOM
//        nccl-bench PLUGIN FOLDER first|second bandwidth BYTES

#include <cstdio>
#include <deque>

#include "frontends/nccl/duplex.hpp"

namespace {

using harness::Clock;
using harness::Duplex;

// NCCL keeps as many in flight on each connection.
constexpr std::size_t steps = 8;

double seconds_since(Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
}

// Half a round trip, in microseconds, into buffers of `room` bytes.
double latency(Duplex& duplex, bool first, std::size_t bytes, std::size_t room) {
    constexpr int warm_up = 1000;
    constexpr int rounds = 20'000;
    Clock::time_point start;
    void* receiving = duplex.receive(room);
    for (int round = -warm_up; round < rounds; ++round) {
        if (round == 0) start = Clock::now();
        if (first) duplex.finish(duplex.send(bytes));
        duplex.finish(receiving);
        receiving = duplex.receive(room);
        if (!first) duplex.finish(duplex.send(bytes));
    }
    return seconds_since(start) * 1e6 / 2 / rounds;
}

// Megabits a second, until the receiver has said that it has all.
double bandwidth(Duplex& duplex, bool first, std::size_t bytes, std::size_t total) {
    const Clock::time_point start = Clock::now();
    const std::size_t messages = total / bytes;
    std::deque<void*> requests;
    for (std::size_t i = 0; i < messages + steps; ++i) {
        if (i >= steps) {
            duplex.finish(requests.front());
            requests.pop_front();
        }
        const std::size_t offset = i % steps * bytes;
        if (i < messages)
            requests.push_back(first ? duplex.send(bytes, offset) : duplex.receive(bytes, offset));
    }
    duplex.finish(first ? duplex.receive(1) : duplex.send(1));
    return static_cast<double>(messages * bytes * 8) / 1e6 / seconds_since(start);
}

}  // namespace

int main(int argc, char** argv) try {
    const std::vector<std::string> words(argv, argv + argc);
    const bool first = words.at(3) == "first";
    const std::size_t bytes = std::stoul(words.at(5));
    const bool times_latency = words.at(4) == "latency";
    const std::size_t room = times_latency ? std::stoul(words.at(6)) : steps * bytes;
    const harness::Net net(harness::Net::load(words.at(1)), 11);
    Duplex duplex(net, words.at(2), first, room);
    if (!times_latency) bandwidth(duplex, first, bytes, 4 * room);
    const double figure = times_latency ? latency(duplex, first, bytes, room)
                                        : bandwidth(duplex, first, bytes, 1 << 30);
    if (first) std::printf("%.2f\n", figure);
    net.close_sender(duplex.sender);
    net.close_receiver(duplex.receiver);
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "nccl-bench: %s\n", error.what());
    return 1;
}
