#include "memory/registration.hpp"

#include <fcntl.h>

#include "base/error.hpp"

namespace farside {

Registration::Registration(RailList rails, os::Bytes range, const RegionOptions& options,
                           bool writable)
    : rails_(rails),
      range_(range),
      options_(options),
      writable_(writable),
      on_rails_(rails.size()) {
    bool reachable = options.type == MemoryType::host && !options.dma_buf;
    for (std::size_t rail = 0; rail < rails.size(); ++rail) {
        if (!rails[rail]->info().takes(options)) continue;
        on_rails_[rail].memory = rails[rail]->register_memory(range, options, writable);
        reachable = true;
    }
    if (!reachable) {
        throw Error(Fault::unsupported,
                    "no rail takes {}; that needs RDMA, and a libfabric built with CUDA (1.20 or "
                    "later for a dma-buf); see `farside info`",
                    options.dma_buf ? "a dma-buf" : "CUDA memory");
    }
    if (options_.dma_buf) {
        dma_buf_ = os::Fd(::fcntl(options_.dma_buf->fd, F_DUPFD_CLOEXEC, 3));
        options_.dma_buf->fd = dma_buf_.get();
    }
}

std::shared_ptr<RailMemory> Registration::retire_key(std::size_t rail, bool renew) {
    std::shared_ptr<RailMemory> memory;
    try {
        if (renew) memory = rails_[rail]->register_memory(range_, options_, writable_);
    } catch (const Error&) {  // NOLINT(*-empty-catch): other rails, or messages, take over
    }
    has_retired_keys_ = true;
    const std::scoped_lock lock(on_rails_[rail].lock);
    const std::shared_ptr<RailMemory>& old = on_rails_[rail].memory;
    if (memory && old && memory->key == old->key) on_rails_[rail].permanent = true;
    return std::exchange(on_rails_[rail].memory, std::move(memory));
}

}  // namespace farside
