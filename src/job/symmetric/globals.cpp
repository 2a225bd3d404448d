#include "job/symmetric/globals.hpp"

#include <algorithm>
#include <cstdint>

#include "base/bytes.hpp"
#include "os/memory/page_map.hpp"

namespace farside::job {
namespace {

// The pages hold sanitizers' red zones too. Volatile keeps the loop from becoming a checked memcmp.
__attribute__((no_sanitize("address", "thread"))) bool is_zero(os::Bytes page) {
    const auto* words = reinterpret_cast<const volatile std::uint64_t*>(page.data());
    for (std::size_t i = 0; i < page.size() / sizeof(std::uint64_t); ++i) {
        if (words[i] != 0) return false;
    }
    return true;
}

// Zero pages are left as holes, so a huge static array costs only what the program touches.
// From `anonymous_from` on, the kernel knows which pages need not even be read.
void move_into_file(os::Bytes pages, std::size_t anonymous_from, const os::MemoryFile& file,
                    std::size_t offset) {
    const std::size_t page = os::page_size();
    const std::vector<bool> touched = os::touched_pages(pages);
    const auto has_data = [&](std::size_t at) {
        return (at < anonymous_from || touched[at / page]) && !is_zero(pages.subspan(at, page));
    };
    for (std::size_t start = 0; start < pages.size(); start += page) {
        std::size_t end = start;
        while (end < pages.size() && has_data(end)) end += page;
        file.write(offset + start, pages.subspan(start, end - start));
        start = end;
    }
    os::map_file_onto(pages, file.fd(), offset);
}

}  // namespace

Globals::Globals(os::ProgramImage image) : image_(std::move(image)), offsets_{0} {
    for (const auto& variables : image_.variables) {
        offsets_.push_back(offsets_.back() + variables.pages.size());
    }
    copies_for_child_.resize(image_.variables.size());
}

void Globals::share() {
    if (image_.variables.empty()) return;
    os::MemoryFile file("farside-globals", file_bytes());
    const bool as_loaded = std::exchange(as_loaded_, false);
    for (std::size_t index = 0; index < image_.variables.size(); ++index) {
        const os::Bytes pages = image_.variables[index].pages;
        const std::size_t anonymous = as_loaded ? image_.variables[index].file_bytes : SIZE_MAX;
        // In pieces, so that large globals never exist twice.
        constexpr std::size_t piece = 64 * MiB;
        for (std::size_t at = 0; at < pages.size(); at += piece) {
            move_into_file(pages.subspan(at, std::min(piece, pages.size() - at)),
                           anonymous - std::min(anonymous, at), file, file_offset(index) + at);
        }
    }
    file_.emplace(std::move(file));
}

void Globals::before_fork() noexcept {
    for (std::size_t index = 0; file_ && index < image_.variables.size(); ++index) {
        const os::Bytes pages = image_.variables[index].pages;
        os::Mapping& copy = copies_for_child_[index] = os::Mapping::try_allocate(pages.size());
        if (copy) file_->copy_touched(pages, file_offset(index), copy.data());
    }
}

void Globals::after_fork_in_parent() noexcept {
    for (os::Mapping& copy : copies_for_child_) copy = {};
}

void Globals::after_fork_in_child() noexcept {
    for (std::size_t index = 0; file_ && index < image_.variables.size(); ++index) {
        const os::Bytes pages = image_.variables[index].pages;
        os::Mapping& copy = copies_for_child_[index];
        // Without memory for a copy, at least keep the child's writes from the parent.
        if (!copy || !copy.move_onto(pages.data())) file_->make_private(pages, file_offset(index));
    }
    file_.reset();
}

}  // namespace farside::job
