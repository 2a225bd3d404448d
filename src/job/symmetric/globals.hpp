#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "os/memory/mapping.hpp"
#include "os/memory/memory_file.hpp"
#include "os/program/program_image.hpp"

namespace farside::job {

// The executable's global variables. Sharing moves them into a file, at the addresses they had.
class Globals {
  public:
    // An interface without symmetric variables gives an empty image.
    explicit Globals(os::ProgramImage image);

    const os::ProgramImage& image() const { return image_; }

    // Call it only when no other thread can write to them: that write could be lost.
    void share();
    bool shared() const { return file_.has_value(); }
    int fd() const { return file_ ? file_->fd() : -1; }
    std::size_t file_bytes() const { return offsets_.back(); }
    // Where the pages of image().variables[index] start in the file.
    std::size_t file_offset(std::size_t index) const { return offsets_[index]; }

    // Around fork(), these give the child private globals with the values of that moment. The copy
    // is made before the fork, since the parent does not wait for the child. They use no allocator.
    void before_fork() noexcept;
    void after_fork_in_parent() noexcept;
    void after_fork_in_child() noexcept;

  private:
    os::ProgramImage image_;
    std::vector<std::size_t> offsets_;
    std::optional<os::MemoryFile> file_;
    bool as_loaded_ = true;
    std::vector<os::Mapping> copies_for_child_;
};

}  // namespace farside::job
