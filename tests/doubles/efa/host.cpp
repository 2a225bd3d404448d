// Runs a command on a host with emulated EFAs, and is their device until it ends.

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <list>

#include "base/error.hpp"
#include "device.hpp"
#include "machine.hpp"
#include "os/net/message_socket.hpp"

namespace efa {
namespace {

using namespace std::chrono_literals;
namespace os = farside::os;

class Folder {
  public:
    Folder() : path_(std::filesystem::temp_directory_path() / "efa-host-XXXXXX") {
        if (mkdtemp(path_.data()) == nullptr) farside::throw_errno("make {}", path_);
    }
    Folder(const Folder&) = delete;
    Folder& operator=(const Folder&) = delete;
    ~Folder() {
        std::error_code ignored;
        std::filesystem::remove_all(path_, ignored);
    }
    const std::string& path() const { return path_; }

  private:
    std::string path_;
};

// It has a path, so that it can be reached from any network namespace.
os::Fd listen_in(const Folder& folder) {
    os::Fd listener = os::Fd::adopt(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), "listen");
    sockaddr_un address{AF_UNIX, {}};
    (folder.path() + "/socket").copy(address.sun_path, sizeof address.sun_path - 1);
    if (bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
        listen(listener.get(), SOMAXCONN) != 0) {
        farside::throw_errno("listen in {}", folder.path());
    }
    return listener;
}

pid_t start(std::vector<std::string>& command) {
    const pid_t child = fork();
    if (child != 0) return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    std::vector<char*> arguments;
    std::ranges::transform(command, std::back_inserter(arguments),
                           [](std::string& word) { return word.data(); });
    arguments.push_back(nullptr);
    execvp(arguments[0], arguments.data());
    std::perror(arguments[0]);
    _exit(127);
}

struct Client {
    os::Fd socket;
    pid_t process;
};

// Returns false if the client has gone.
bool answer(Device& device, const Client& client) {
    Command command;
    auto files =
        os::receive_message(client.socket.get(), std::as_writable_bytes(std::span(&command, 1)));
    if (!files) {
        device.forget(client.process);
        return false;
    }
    const Reply reply = device.obey(client.process, command, *files);
    os::send_message(client.socket.get(), std::as_bytes(std::span(&reply, 1)), {});
    return true;
}

// A doorbell is a plain store, so the device must poll. It naps so as to leave the cores to others,
// unless it is to `spin`.
int serve(Device& device, const os::Fd& listener, pid_t child, bool spin) {
    prctl(PR_SET_TIMERSLACK, 1);
    const os::Fd ending = os::watch_process(child);
    std::list<Client> clients;
    std::vector<pollfd> watched;
    for (Device::Clock::time_point busy_at, listened_at;;) {
        const Device::Clock::time_point now = Device::Clock::now();
        if (device.run(now)) busy_at = now;
        const auto idle = now - busy_at;
        if (spin && idle < 1ms && now - listened_at < 200us) continue;
        listened_at = now;

        watched = {{ending.get(), POLLIN, 0}, {listener.get(), POLLIN, 0}};
        for (const Client& client : clients) watched.push_back({client.socket.get(), POLLIN, 0});
        const timespec nap{0,
                           spin && idle < 1ms ? 0 : std::clamp<long>(idle / 8ns, 10'000, 500'000)};
        if (ppoll(watched.data(), watched.size(), &nap, nullptr) <= 0) continue;
        if (int status = 0; watched[0].revents != 0 && waitpid(child, &status, 0) == child)
            return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
        auto event = watched.begin() + 2;
        clients.remove_if([&](const Client& client) {
            return (event++)->revents != 0 && !answer(device, client);
        });
        if (watched[1].revents == 0) continue;
        os::Fd socket =
            os::Fd::adopt(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept");
        const pid_t process = os::credentials_of_peer(socket.get()).pid;
        clients.push_back({std::move(socket), process});
    }
}

int run(int argc, char** argv) {
    std::size_t nics = 2;
    std::uint32_t megabits = 0;
    bool paces = true;
    std::string fabric;
    std::vector<std::size_t> slow;
    std::vector<std::size_t> silent;
    std::vector<std::size_t> failing;
    std::vector<std::size_t> corrupting;
    std::vector<std::string> command;
    Controls controls;
    CLI::App app("Runs a command on a host with emulated EFAs.");
    const CLI::Range a_nic(std::size_t{0}, most_nics - 1);
    app.add_option("--nics", nics, "How many it has")->check(CLI::Range(std::size_t{1}, most_nics));
    app.add_option("--fabric", fabric, "Has Farside use only efa, or only efa-direct");
    app.add_option("--megabits", megabits, "The rate of each NIC, a second");
    app.add_flag("!--no-pacing", paces, "They only claim that rate, and go as fast as they can");
    app.add_option("--slow", slow, "A NIC that reaches a tenth of that")
        ->check(a_nic)
        ->allow_extra_args(false);
    app.add_option("--silent", silent, "A NIC whose packets vanish")
        ->check(a_nic)
        ->allow_extra_args(false);
    app.add_option("--failing", failing, "A NIC whose operations end in errors")
        ->check(a_nic)
        ->allow_extra_args(false);
    app.add_option("--corrupting", corrupting, "A NIC that changes data")
        ->check(a_nic)
        ->allow_extra_args(false);
    app.add_flag("--keep-lock-limit", controls.keeps_lock_limit, "Enforces `ulimit -l`");
    app.add_flag("!--no-gpu-memory", controls.takes_gpu_memory, "As without nvidia-peermem");
    app.add_flag("!--no-copying", controls.copies, "RDMA moves nothing, and the device spins");
    app.add_option("command", command, "What to run, after --")->required();
    CLI11_PARSE(app, argc, argv);
    for (Controls::Nic& nic : controls.nics) nic.megabits = paces ? megabits : 0;
    for (const std::size_t nic : slow) controls.nics.at(nic).megabits = megabits / 10;
    for (const std::size_t nic : silent) controls.nics.at(nic).cut = Cut::silence;
    for (const std::size_t nic : failing) controls.nics.at(nic).cut = Cut::errors;
    for (const std::size_t nic : corrupting) controls.nics.at(nic).corrupts = true;

    const Folder folder;
    describe_machine(folder.path(), nics, megabits == 0 ? 100 : megabits / 1000.0);
    const os::Fd listener = listen_in(folder);
    setenv(folder_variable, folder.path().c_str(), 1);
    setenv(nics_variable, std::to_string(nics).c_str(), 1);
    setenv("HWLOC_XMLFILE", (folder.path() + "/topology.xml").c_str(), 1);
    setenv("HWLOC_THISSYSTEM", "1", 1);
    setenv("DOUBLE_GPUS", std::to_string(gpus).c_str(), 1);
    setenv("FARSIDE_LIBFABRIC", EMULATED_LIBFABRIC, 1);
    if (!fabric.empty()) setenv("FARSIDE_RAILS", ("*@" + fabric).c_str(), 1);
    // We may reach the memory only of our descendants, so orphans must stay ours.
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    const pid_t child = start(command);
    std::signal(SIGPIPE, SIG_IGN);
    Device device(controls);
    return serve(device, listener, child, !controls.copies);
}

}  // namespace
}  // namespace efa

int main(int argc, char** argv) {
    try {
        return efa::run(argc, argv);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "efa-host: %s\n", error.what());
        return 1;
    }
}
