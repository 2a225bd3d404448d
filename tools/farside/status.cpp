#include "farside/status.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <thread>

#include "base/error.hpp"
#include "job/bootstrap/notes.hpp"
#include "job/health/activity.hpp"

namespace farside::tools {
namespace {

namespace fs = std::filesystem;

// What cannot be read is left out, since processes come and go.
std::vector<fs::path> entries_of(const fs::path& folder) {
    std::vector<fs::path> entries;
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
        entries.push_back(entry->path());
    }
    return entries;
}

// 0 if it has none.
pid_t parent_of(pid_t process) {
    constexpr std::string_view label = "\nPPid:";
    const std::string status = os::read_file(fmt::format("/proc/{}/status", process)).value_or("");
    const std::size_t found = status.find(label);
    return found == std::string::npos ? 0 : std::stoi(status.substr(found + label.size()));
}

bool is_wanted(pid_t process, std::optional<pid_t> ancestor) {
    struct stat owner{};
    if (!ancestor)
        return ::stat(fmt::format("/proc/{}", process).c_str(), &owner) == 0 &&
               owner.st_uid == ::geteuid();
    while (process != 0 && process != *ancestor) process = parent_of(process);
    return process != 0;
}

// Each control block once, by the first process that has it open.
std::map<pid_t, os::Fd> find_control_blocks(std::optional<pid_t> ancestor) {
    const std::string name = fmt::format("/memfd:{} ", job::HostControlBlock::label);
    std::map<pid_t, os::Fd> control_blocks;
    std::set<ino_t> seen;
    for (const fs::path& folder : entries_of("/proc")) {
        const auto process =
            static_cast<pid_t>(std::strtol(folder.filename().c_str(), nullptr, 10));
        if (process == 0 || !is_wanted(process, ancestor)) continue;
        for (const fs::path& descriptor : entries_of(folder / "fd")) {
            std::error_code ignored;
            if (!fs::read_symlink(descriptor, ignored).native().starts_with(name)) continue;
            os::Fd file(::open(descriptor.c_str(), O_RDWR | O_CLOEXEC));
            const std::optional<os::FileId> id = os::file_id(file.get());
            if (id && seen.insert(id->inode).second) control_blocks[process] = std::move(file);
        }
    }
    return control_blocks;
}

// Nothing if no PE here is fit to ask the other hosts.
std::optional<std::string> ask_all_hosts(const job::HostControlBlock& control_block, os::Fd file) {
    job::HostControlBlock::Inquiry& inquiry = control_block.inquiry();
    const std::uint64_t earlier = inquiry.answers;
    inquiry.wanted = true;
    for (const Clock::time_point began = Clock::now(); inquiry.answers == earlier;) {
        if (Clock::now() - began > (inquiry.wanted ? 1s : 8s)) return std::nullopt;
        std::this_thread::sleep_for(10ms);
    }
    const Blob report = job::Notes(control_block, std::move(file)).read(inquiry.report);
    return std::string(reinterpret_cast<const char*>(report.data()), report.size());
}

std::string report_on(os::Fd file) {
    const job::HostControlBlock control_block = job::HostControlBlock::of_unknown_size(file.get());
    if (control_block.leaders().size() > 1) {
        if (std::optional<std::string> report = ask_all_hosts(control_block, std::move(file)))
            return *report;
    }
    int here = 0;
    while (here + 1 < control_block.pes() && control_block.record(here).process == 0) ++here;
    return fmt::format("{}",
                       fmt::join(job::summarise(job::look_at_host(control_block, here)), "\n"));
}

}  // namespace

void print_status(std::optional<pid_t> process) {
    std::map<pid_t, os::Fd> control_blocks = find_control_blocks(process);
    if (control_blocks.empty() && process) {
        throw Error(
            "neither process {} nor its children are in a job that we may look at; name a "
            "PE or its launcher, as the job's user",
            *process);
    }
    if (control_blocks.empty())
        throw Error("you run no job on this machine; use one of the job's hosts");
    for (auto& [holder, file] : control_blocks) {
        if (control_blocks.size() > 1) fmt::print("The job of process {}:\n", holder);
        fmt::print("{}\n", report_on(std::move(file)));
    }
}

}  // namespace farside::tools
