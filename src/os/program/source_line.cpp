#include "os/program/source_line.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "os/program/command.hpp"

namespace farside::os {
namespace {

struct FileAddress {
    std::filesystem::path file;
    std::uintptr_t offset;
};

std::optional<FileAddress> find_in_files(std::uintptr_t address) {
    Dl_info unused{};
    link_map* object = nullptr;
    if (::dladdr1(reinterpret_cast<const void*>(address), &unused,
                  reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) == 0)
        return std::nullopt;
    std::error_code ignored;
    return FileAddress{*object->l_name != '\0'
                           ? std::filesystem::path(object->l_name)
                           : std::filesystem::read_symlink("/proc/self/exe", ignored),
                       address - object->l_addr};
}

}  // namespace

std::optional<Variable> variable_at(std::uintptr_t address) {
    const std::optional<FileAddress> found = find_in_files(address);
    if (!found) return std::nullopt;
    std::istringstream lines(
        output_of({"nm", "--print-size", "--size-sort", "--demangle", found->file}));
    std::uintptr_t start = 0;
    std::size_t size = 0;
    char type = 0;
    for (std::string name;
         std::getline(lines >> std::hex >> start >> size >> type >> std::ws, name);) {
        if (found->offset - start >= size) continue;
        // GCC adds a number to the name of a function's static variable.
        const std::size_t dot = name.find_last_not_of("0123456789");
        if (dot != std::string::npos && name[dot] == '.') name.resize(dot);
        return Variable{name, found->offset - start};
    }
    return std::nullopt;
}

std::string source_line_of_call(const void* return_address, std::string_view skipped) {
    const std::uintptr_t call = reinterpret_cast<std::uintptr_t>(return_address) - 1;
    const std::optional<FileAddress> found = find_in_files(call);
    if (!found) return fmt::format("{:#x}", call);
    const std::filesystem::path& file = found->file;
    const std::string offset = fmt::format("{:#x}", found->offset);

    // A line for each function that was inlined there, the innermost first.
    std::istringstream lines(output_of({"addr2line", "--inlines", "--exe", file, offset}));
    std::string site = file.filename().string() + "+" + offset;
    for (std::string line; std::getline(lines, line);) {
        line.resize(std::min(line.find(" (discriminator"), line.size()));
        const auto has = [&](std::string_view part) {
            return line.find(part) != std::string::npos;
        };
        if (line.starts_with("??") || line.ends_with('?') || has(skipped)) continue;
        site = line.substr(line.rfind('/') + 1);
        if (!line.starts_with("/usr/include/") && !has("/include/c++/")) break;
    }
    return site;
}

}  // namespace farside::os
