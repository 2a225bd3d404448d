#include "echo.hpp"

#include <gmock/gmock.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

namespace harness {

int Echo::serve(const std::string& folder) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const Net net(Net::load(PLUGIN), 10);
    Duplex duplex(net, folder, false, room);
    while (const std::size_t bytes = duplex.finish(duplex.receive(room))) {
        std::copy_n(duplex.in.begin(), bytes, duplex.out.begin());
        duplex.finish(duplex.send(bytes));
    }
    for (int i = 0; i < 20; ++i) duplex.finish(duplex.send(last_bytes));
    std::exit(0);
}

Echo::Echo(const Net& net, std::vector<std::string> prefix) {
    std::string folder = std::filesystem::temp_directory_path() / "farside-XXXXXX";
    folder_ = mkdtemp(folder.data());
    prefix.insert(prefix.end(),
                  {std::filesystem::read_symlink("/proc/self/exe"), std::string(argument), folder});
    std::vector<char*> arguments(prefix.size() + 1);
    std::ranges::transform(prefix, arguments.begin(),
                           [](std::string& word) { return word.data(); });
    if (posix_spawnp(&pid_, arguments[0], nullptr, nullptr, arguments.data(), environ) != 0)
        throw std::runtime_error("cannot start the other process");
    duplex_.emplace(net, folder_, true, room);
}

Echo::~Echo() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
    Duplex* const duplex = operator->();
    EXPECT_NO_THROW(duplex->net.close_sender(duplex->sender));
    EXPECT_NO_THROW(duplex->net.close_receiver(duplex->receiver));
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
}

void Echo::signal(int number) const {
    kill(pid_, number);
    siginfo_t change{};
    waitid(P_PID, static_cast<id_t>(pid_), &change, WEXITED | WSTOPPED | WNOWAIT);
}

}  // namespace harness
