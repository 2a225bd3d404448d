#include "rank.hpp"

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <cstring>
#include <utility>

namespace harness {
namespace {

// Places in a one-sided plugin's table.
namespace rma_slot {
enum : std::uint8_t {
    init = 1,
    devices,
    get_properties,
    listen,
    connect,
    create_context,
    reg_mr,
    reg_mr_dma_buf,
    dereg_mr,
    destroy_context,
    close_coll,
    close_listen,
    iput,
    iput_signal,
    iget,
    iflush,
    test,
    progress,
    query_last_error,
    finalize,
};
}  // namespace rma_slot

}  // namespace

template <typename... Arguments>
void Rank::call(std::size_t slot, Arguments... arguments) const {
    expect_success(
        [&] { return reinterpret_cast<int (*)(Arguments...)>(table_[slot])(arguments...); });
}

Rank::Rank(void* library, int version)
    : table_(static_cast<void**>(
          dlsym(library, ("ncclRmaPlugin_v" + std::to_string(version)).c_str()))),
      version_(version) {
    if (table_ == nullptr) throw std::runtime_error(dlerror());
    call(rma_slot::init, &plugin_, std::uint64_t{1}, logger);
    int devices = 0;
    call(rma_slot::devices, &devices);
    call(rma_slot::listen, plugin_, devices - 1, handle_.data(), &listener_);
}

Rank::~Rank() {
    EXPECT_NO_THROW(close());
    EXPECT_NO_THROW(call(rma_slot::close_listen, listener_));
    EXPECT_NO_THROW(call(rma_slot::finalize, plugin_));
}

int Rank::property(std::size_t offset) const {
    alignas(8) std::array<int, 32> raw{};
    call(rma_slot::get_properties, 0, raw.data());
    return raw.at(offset / sizeof(int));
}

void Rank::connect(std::vector<Handle> handles, int rank) {
    std::vector<void*> pointers;
    pointers.reserve(handles.size());
    for (Handle& each : handles) pointers.push_back(each.data());
    call(rma_slot::connect, plugin_, pointers.data(), static_cast<int>(handles.size()), rank,
         listener_, &group_);
    call(rma_slot::close_listen, std::exchange(listener_, nullptr));
    void* for_kernels = nullptr;
    if (version_ == 13)
        call(rma_slot::create_context, group_, std::array{0, 0, contexts, 0, -1}.data(), &contexts_,
             &for_kernels);
    if (version_ >= 14)
        call(rma_slot::create_context, group_, std::array{contexts, -1, 1}.data(), &contexts_);
}

void Rank::close() {
    call(rma_slot::destroy_context, std::exchange(contexts_, nullptr));
    call(rma_slot::close_coll, std::exchange(group_, nullptr));
}

void* Rank::add_window(Bytes range, Pointer pointer) const {
    void* window = nullptr;
    void* for_kernels = nullptr;
    const auto add = [&](auto... last) {
        call(rma_slot::reg_mr, group_, range.data(), range.size(), int{pointer}, std::uint64_t{0},
             &window, last...);
    };
    version_ == 13 ? add(&for_kernels) : add();
    return window;
}

void Rank::remove_window(void* window) const { call(rma_slot::dereg_mr, group_, window); }

void* Rank::put(int context, unsigned rank, Spot from, Spot to, std::size_t bytes,
                const std::optional<Signal>& signal) const {
    void* request = nullptr;
    const auto start = [&](std::size_t slot, auto... rest) {
        call(slot, contexts_, context, from.offset, from.window, bytes, to.offset, to.window, rank,
             rest..., &request);
    };
    if (!signal) {
        start(rma_slot::iput);
        return request;
    }
    const auto with_signal = [&](auto... is_strong) {
        start(rma_slot::iput_signal, signal->word.offset, signal->word.window,
              signal->addend.value_or(99), signal->addend ? 2U : 1U, is_strong...);
    };
    version_ == 13 ? with_signal() : with_signal(signal->is_strong);
    return request;
}

void* Rank::get(int context, unsigned rank, Spot from, Spot to, std::size_t bytes) const {
    void* request = nullptr;
    call(rma_slot::iget, contexts_, context, from.offset, from.window, bytes, to.offset, to.window,
         rank, &request);
    return request;
}

void* Rank::flush(void* window) const {
    void* request = nullptr;
    call(rma_slot::iflush, contexts_, 0, window, 0U, &request);
    return request;
}

bool Rank::test(void* request) const {
    int done = 0;
    call(rma_slot::progress, contexts_);
    call(rma_slot::test, group_, request, &done);
    return done != 0;
}

void Rank::finish(void* request) const {
    retry([&] { return test(request); });
}

bool Rank::has_error() const {
    bool found = false;
    call(rma_slot::query_last_error, contexts_, &found);
    return found;
}

}  // namespace harness
