#include "gpu/gdrcopy.hpp"

#include <cstdint>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "os/program/shared_library.hpp"

namespace farside::gpu {
namespace {

constexpr std::size_t gpu_page = 64 * KiB;

struct GdrCopy {
    void* session = nullptr;  // null if it cannot be used
    int (*pin)(void*, std::uintptr_t, std::size_t, std::uint64_t, std::uint32_t,
               unsigned long*) = nullptr;
    int (*unpin)(void*, unsigned long) = nullptr;
    int (*map)(void*, unsigned long, std::byte**, std::size_t) = nullptr;
    int (*unmap)(void*, unsigned long, std::byte*, std::size_t) = nullptr;
    int (*write)(unsigned long, void*, const void*, std::size_t) = nullptr;
    int (*read)(unsigned long, void*, const void*, std::size_t) = nullptr;
};

const GdrCopy& gdrcopy() {
    static const GdrCopy instance = [] {
        GdrCopy found;
        void* (*open)() = nullptr;
        try {
            const os::SharedLibrary library("libgdrapi.so.2");
            library.find("gdr_open", open);
            library.find("gdr_pin_buffer", found.pin);
            library.find("gdr_unpin_buffer", found.unpin);
            library.find("gdr_map", found.map);
            library.find("gdr_unmap", found.unmap);
            library.find("gdr_copy_to_mapping", found.write);
            library.find("gdr_copy_from_mapping", found.read);
        } catch (const Error&) {
            return found;
        }
        found.session = open();
        return found;
    }();
    return instance;
}

void expect_copied(int result) {
    if (result != 0) throw Error(Fault::no_resources, "GDRCopy cannot copy: error {}", result);
}

}  // namespace

bool GdrWindow::is_installed() { return gdrcopy().session != nullptr; }

std::unique_ptr<GdrWindow> GdrWindow::try_open(os::Bytes range) {
    const GdrCopy& library = gdrcopy();
    const os::Bytes pages = os::between(align_down(os::start_of(range), gpu_page),
                                        align_up(os::end_of(range), gpu_page));
    unsigned long pin = 0;
    if (library.session == nullptr ||
        library.pin(library.session, os::start_of(pages), pages.size(), 0, 0, &pin) != 0)
        return nullptr;
    std::unique_ptr<GdrWindow> window(new GdrWindow(range, pages, pin));
    std::byte* view = nullptr;
    if (library.map(library.session, pin, &view, pages.size()) != 0) return nullptr;
    window->view_ = view;
    return window;
}

GdrWindow::~GdrWindow() {  // NOLINT(*-exception-escape): the library is loaded already
    const GdrCopy& library = gdrcopy();
    if (view_ != nullptr) library.unmap(library.session, pin_, view_, pages_.size());
    library.unpin(library.session, pin_);
}

void GdrWindow::read(std::byte* to, const std::byte* on_gpu, std::size_t bytes) const {
    expect_copied(gdrcopy().read(pin_, to, view_ + (on_gpu - pages_.data()), bytes));
}

void GdrWindow::write(std::byte* on_gpu, const std::byte* from, std::size_t bytes) const {
    expect_copied(gdrcopy().write(pin_, view_ + (on_gpu - pages_.data()), from, bytes));
}

}  // namespace farside::gpu
