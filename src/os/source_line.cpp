#include "os/source_line.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <link.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <sstream>
#include <vector>

#include "os/fd.hpp"

namespace farside::os {
namespace {

// Not by fork(), whose handlers would copy all the program's globals.
std::string output_of(std::vector<std::string> command) {
    std::vector<char*> arguments(command.size() + 1);
    std::ranges::transform(command, arguments.begin(),
                           [](std::string& word) { return word.data(); });
    Pipe output = make_pipe();
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_adddup2(&actions, output.write_end.get(), STDOUT_FILENO);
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

}  // namespace

std::string source_line_of_call(const void* return_address, std::string_view skipped) {
    const void* const call = static_cast<const char*>(return_address) - 1;
    Dl_info unused{};
    link_map* object = nullptr;
    if (::dladdr1(call, &unused, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) == 0)
        return fmt::format("{}", call);
    std::error_code ignored;
    const std::filesystem::path file =
        *object->l_name != '\0' ? std::filesystem::path(object->l_name)
                                : std::filesystem::read_symlink("/proc/self/exe", ignored);
    const std::string offset =
        fmt::format("{:#x}", reinterpret_cast<std::uintptr_t>(call) - object->l_addr);

    // A line for each function that was inlined there, the innermost first.
    std::istringstream lines(output_of({"addr2line", "--inlines", "--exe", file, offset}));
    for (std::string line; std::getline(lines, line);) {
        line.resize(std::min(line.find(" (discriminator"), line.size()));
        if (line.starts_with("??") || line.ends_with('?') ||
            line.find(skipped) != std::string::npos)
            continue;
        return line.substr(line.rfind('/') + 1);
    }
    return file.filename().string() + "+" + offset;
}

}  // namespace farside::os
