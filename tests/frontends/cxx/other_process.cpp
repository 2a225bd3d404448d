#include "other_process.hpp"

#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <map>

#include "os/net/message_socket.hpp"
#include "pair.hpp"

namespace farside {
namespace {

// Empty once the other end has gone.
Blob hear(int socket) {
    Blob bytes(1 << 16);
    bytes.resize(
        static_cast<std::size_t>(std::max(0L, recv(socket, bytes.data(), bytes.size(), 0))));
    return bytes;
}

void say(int socket, const Blob& bytes) { os::send_message(socket, bytes, {}); }

}  // namespace

int OtherProcess::serve() {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    const Engine engine = need(Engine::open());
    Blob memory(region_bytes);
    const Region region = need(engine.register_memory(memory.data(), memory.size()));
    // At its first connection ofi_rxm clears 32 MiB of buffers. On a crowded machine that takes
    // longer than an impatient engine waits for an answer, so it is done before anybody asks.
    const RemoteRegion own = need(need(engine.add_peer(engine.address())).unpack(region.key()));
    if (!engine.new_stream().atomic64(own, 0, AtomicOp::load, 0).wait(soon()).ok()) return 1;
    // A worker that outlives us, and keeps our sockets open until the test closes its end.
    if (!on_network() && fork() == 0) {
        pollfd closed{STDIN_FILENO, 0, 0};
        _exit(poll(&closed, 1, 120'000));
    }
    say(STDIN_FILENO, engine.address());
    say(STDIN_FILENO, region.key());

    std::map<Blob, RemoteRegion> known;
    for (Blob owner; !(owner = hear(STDIN_FILENO)).empty();) {
        const Blob packed = hear(STDIN_FILENO);
        if (!known.contains(packed))
            known.emplace(packed, need(need(engine.add_peer(owner)).unpack(packed)));
        const Blob data(known.at(packed).size(), hear(STDIN_FILENO).at(0));
        const Status status =
            engine.new_stream().put(known.at(packed), 0, data.data(), data.size()).wait(soon());
        say(STDIN_FILENO, {static_cast<std::byte>(status.fault)});
    }
    return 0;
}

OtherProcess::OtherProcess() {
    auto [ours, theirs] = os::make_message_socket_pair();
    socket_ = std::move(ours);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDIN_FILENO);
    std::string program = "/proc/self/exe";
    std::string role(argument);
    const std::array<char*, 3> arguments{program.data(), role.data(), nullptr};
    const int error =
        posix_spawn(&pid_, program.c_str(), &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) throw std::runtime_error("cannot start the other process");
    theirs = {};
    address = hear(socket_.get());
    key = hear(socket_.get());
}

OtherProcess::~OtherProcess() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
}

Fault OtherProcess::fill(const Engine& owner, const Blob& region_key, std::byte value) const {
    for (const Blob& word : {owner.address(), region_key, Blob{value}}) say(socket_.get(), word);
    return static_cast<Fault>(hear(socket_.get()).at(0));
}

void OtherProcess::signal(int number) const {
    kill(pid_, number);
    siginfo_t change{};
    waitid(P_PID, static_cast<id_t>(pid_), &change, WEXITED | WSTOPPED | WCONTINUED | WNOWAIT);
}

}  // namespace farside
