#include "os/program/shared_library.hpp"

#include <dlfcn.h>

#include <array>
#include <csignal>

#include "base/error.hpp"

namespace farside::os {
namespace {

// Debian's libfabric brings in a library whose constructor takes over these signals.
void* load_keeping_handlers(const std::string& file) {
    constexpr std::array signals{SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGINT, SIGTERM};
    std::array<struct sigaction, signals.size()> before{};
    for (std::size_t i = 0; i < signals.size(); ++i) ::sigaction(signals[i], nullptr, &before[i]);
    void* handle = ::dlopen(file.c_str(), RTLD_NOW | RTLD_NODELETE);
    for (std::size_t i = 0; i < signals.size(); ++i) ::sigaction(signals[i], &before[i], nullptr);
    return handle;
}

}  // namespace

SharedLibrary::SharedLibrary(std::string file)
    : file_(std::move(file)), handle_(load_keeping_handlers(file_)) {
    if (handle_ == nullptr) throw Error(Fault::unsupported, "cannot load {}", ::dlerror());
}

void* SharedLibrary::address_of(const char* name) const {
    void* address = ::dlsym(handle_, name);
    if (address == nullptr) throw Error(Fault::unsupported, "{} has no {}", file_, name);
    return address;
}

}  // namespace farside::os
