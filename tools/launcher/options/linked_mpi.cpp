#include "launcher/options/linked_mpi.hpp"

#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <sstream>

#include "os/program/command.hpp"

namespace farside::launcher {
namespace {

namespace fs = std::filesystem;

bool is_executable(const fs::path& path) {
    std::error_code ignored;
    return fs::is_regular_file(path, ignored) && ::access(path.c_str(), X_OK) == 0;
}

// The libraries that an ELF file names itself. Empty for any other file.
Arguments needed_by(const fs::path& path) {
    std::ifstream file(path, std::ios::binary);
    const auto read = [&](auto& value, std::uint64_t offset) {
        file.seekg(static_cast<std::streamoff>(offset));
        return static_cast<bool>(file.read(reinterpret_cast<char*>(&value), sizeof value));
    };
    Elf64_Ehdr header{};
    if (!read(header, 0) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return {};
    const auto read_section = [&](Elf64_Shdr& section, std::size_t index) {
        return index < header.e_shnum && read(section, header.e_shoff + (index * sizeof section));
    };
    Elf64_Shdr dynamic{};
    for (std::size_t index = 0; dynamic.sh_type != SHT_DYNAMIC; ++index) {
        if (!read_section(dynamic, index)) return {};
    }
    Elf64_Shdr strings{};
    if (!read_section(strings, dynamic.sh_link)) return {};
    Arguments names;
    Elf64_Dyn entry{};
    for (std::uint64_t at = dynamic.sh_offset; read(entry, at) && entry.d_tag != DT_NULL;
         at += sizeof entry) {
        if (entry.d_tag != DT_NEEDED) continue;
        file.seekg(static_cast<std::streamoff>(strings.sh_offset + entry.d_un.d_val));
        std::getline(file, names.emplace_back(), '\0');
    }
    return names;
}

// Asking ldd takes longer than starting a job does, so it is spared when it can find nothing.
bool brings_no_mpi(const std::string& library) {
    constexpr std::array known{
        "libc.",  "libm.",       "libstdc++.", "libgcc_s.", "libgomp.",
        "libdl.", "libpthread.", "librt.",     "ld-linux",  "libfarside-shmem."};
    return std::ranges::any_of(known,
                               [&](const char* start) { return library.starts_with(start); });
}

std::optional<LinkedMpi> find_in(const fs::path& program) {
    if (std::ranges::all_of(needed_by(program), brings_no_mpi)) return std::nullopt;
    // "libmpi.so.40 => /usr/lib/libmpi.so.40 (0x...)"
    std::istringstream lines(os::output_of({"ldd", fs::absolute(program)}));
    for (std::string line; std::getline(lines >> std::ws, line);) {
        const std::size_t arrow = line.find(" => ");
        if (arrow == std::string::npos) continue;
        const fs::path library = line.substr(arrow + 4, line.rfind(" (") - arrow - 4);
        const auto is = [&](const char* name) { return line.starts_with(name); };
        if (is("libmpich.") || is("libmpi.so.12 "))
            return {{LauncherKind::hydra, program, library}};
        if (is("libmpi.so")) return {{LauncherKind::open_mpi, program, library}};
        if (is("libmpi_cray.") || is("libmpi_gnu")) return {{LauncherKind::none, program, library}};
    }
    return std::nullopt;
}

}  // namespace

fs::path find_on_path(const std::string& name) {
    if (name.find('/') != std::string::npos) return is_executable(name) ? name : "";
    const char* const path = std::getenv("PATH");
    std::istringstream folders(path == nullptr ? "" : path);
    for (std::string folder; std::getline(folders, folder, ':');) {
        if (is_executable(fs::path(folder) / name)) return fs::path(folder) / name;
    }
    return {};
}

std::optional<LinkedMpi> find_linked_mpi(const Program& program) {
    for (const std::string& word : program.command) {
        fs::path file = fs::path(program.directory) / word;
        if (&word == program.command.data() && !find_on_path(word).empty() &&
            word.find('/') == std::string::npos)
            file = find_on_path(word);
        if (!is_executable(file)) continue;
        if (std::optional<LinkedMpi> mpi = find_in(file)) return mpi;
    }
    return std::nullopt;
}

}  // namespace farside::launcher
