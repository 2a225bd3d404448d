#include "os/program/command.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "os/fd.hpp"

namespace farside::os {

std::vector<char*> argv_of(const std::vector<std::string>& command) {
    std::vector<char*> arguments(command.size() + 1);
    std::ranges::transform(command, arguments.begin(),
                           [](const std::string& word) { return const_cast<char*>(word.c_str()); });
    return arguments;
}

// Not by fork(), whose handlers would copy all the program's globals.
std::string output_of(const std::vector<std::string>& command) {
    const std::vector<char*> arguments = argv_of(command);
    Pipe output = make_pipe();
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_adddup2(&actions, output.write_end.get(), STDOUT_FILENO);
    ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    ::posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t child = 0;
    const int error =
        ::posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
    ::posix_spawn_file_actions_destroy(&actions);
    if (error != 0) return "";
    output.write_end = {};
    std::string text;
    std::array<char, 1024> buffer{};
    for (ssize_t count = 0; (count = TEMP_FAILURE_RETRY(::read(output.read_end.get(), buffer.data(),
                                                               buffer.size()))) > 0;) {
        text.append(buffer.data(), static_cast<std::size_t>(count));
    }
    TEMP_FAILURE_RETRY(::waitpid(child, nullptr, 0));
    return text;
}

}  // namespace farside::os
