#pragma once

#include <cstddef>
#include <memory>

#include "os/memory/mapping.hpp"

namespace farside::gpu {

// GPU memory that GDRCopy has mapped for the CPU, whose short copies then need no call of CUDA's.
class GdrWindow {
  public:
    // Whether the library and its kernel module are there.
    static bool is_installed();
    // Null unless GDRCopy is installed, and takes that memory.
    static std::unique_ptr<GdrWindow> try_open(os::Bytes range);
    GdrWindow(const GdrWindow&) = delete;
    GdrWindow& operator=(const GdrWindow&) = delete;
    ~GdrWindow();

    os::Bytes range() const { return range_; }
    void read(std::byte* to, const std::byte* on_gpu, std::size_t bytes) const;
    void write(std::byte* on_gpu, const std::byte* from, std::size_t bytes) const;

  private:
    GdrWindow(os::Bytes range, os::Bytes pages, unsigned long pin)
        : range_(range), pages_(pages), pin_(pin) {}

    os::Bytes range_;
    os::Bytes pages_;
    unsigned long pin_;
    std::byte* view_ = nullptr;  // of the pages
};

}  // namespace farside::gpu
