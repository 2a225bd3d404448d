#include "memory/registration.hpp"

#include <fcntl.h>

#include "base/error.hpp"

namespace farside {

Registration::Registration(RailList rails, const RailSet& nics, os::Bytes range,
                           const RegionOptions& options, bool writable)
    : rails_(rails),
      range_(range),
      options_(options),
      writable_(writable),
      on_rails_(rails.size()) {
    extend_to(nics);
    if ((options.type != MemoryType::host || options.dma_buf) && this->rails().none()) {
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

void Registration::extend_to(const RailSet& nics) {
    for (std::size_t rail = 0; rail < rails_.size(); ++rail) {
        const RailInfo& info = rails_[rail]->info();
        if ((info.pins && !nics[rail]) || !info.takes(options_) || on(rail)) continue;
        std::shared_ptr<RailMemory> memory = register_again(rail);
        const std::scoped_lock lock(on_rails_[rail].lock);
        if (!on_rails_[rail].memory) on_rails_[rail].memory.swap(memory);
    }
}

RailSet Registration::rails() const {
    RailSet known;
    for (std::size_t rail = 0; rail < rails_.size(); ++rail) known[rail] = on(rail) != nullptr;
    return known;
}

std::shared_ptr<RailMemory> Registration::retire_key(std::size_t rail, bool renew,
                                                     Status& failure) {
    std::shared_ptr<RailMemory> memory;
    try {
        if (renew) memory = register_again(rail);
    } catch (const Error& error) {
        failure = error.status();
    }
    has_retired_keys_ = true;
    const std::scoped_lock lock(on_rails_[rail].lock);
    const std::shared_ptr<RailMemory>& old = on_rails_[rail].memory;
    if (memory && old && memory->key == old->key) on_rails_[rail].permanent = true;
    return std::exchange(on_rails_[rail].memory, std::move(memory));
}

}  // namespace farside
