#include "armci/links.hpp"

namespace farside::armci {

rma::Ticket Link::submit(rma::Work work, Footprint footprint) {
    const std::scoped_lock lock(mutex_);
    if (channel_.idle()) touched_ = {};
    bool conflicts = false;
    for (const bool loose : {false, true}) {
        for (const bool writes : {false, true}) {
            conflicts = conflicts || ((loose || footprint.loose) && (writes || footprint.writes) &&
                                      touched_.at(loose).at(writes).overlaps(footprint.extent));
        }
    }
    if (conflicts) {
        channel_.fence();
        touched_ = {};
    }
    touched_.at(footprint.loose).at(footprint.writes).include(footprint.extent);
    return channel_.submit(std::move(work));
}

Link& Links::link_to(int rank) {
    const std::scoped_lock lock(mutex_);
    const auto known = links_.find(rank);
    return (known != links_.end() ? known : links_.try_emplace(rank, job_.new_channel()).first)
        ->second;
}

Links::Started Links::submit(int rank, rma::Work work, Link::Footprint footprint) {
    Link& link = link_to(rank);
    Started started{link, link.submit(std::move(work), footprint)};
    const std::scoped_lock lock(mutex_);
    if (!std::exchange(link.listed_, true)) busy_.push_back(&link);
    return started;
}

void Links::flush(int rank) {
    if (job_.memory().is_mapped(rank)) {
        cpu::flush();
    } else {
        link_to(rank).channel().flush();
    }
}

void Links::flush_all() {
    cpu::flush();
    if (!job_.networked()) return;
    std::unique_lock lock(mutex_);
    const std::vector<Link*> busy = busy_;
    lock.unlock();
    for (Link* link : busy) link->channel().begin_flush();
    for (Link* link : busy) link->channel().flush();
    lock.lock();
    std::erase_if(busy_, [](Link* link) {
        link->listed_ = !link->channel().idle() || link->channel().has_failed();
        return !link->listed_;
    });
}

}  // namespace farside::armci
