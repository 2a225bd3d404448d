#include "nccl/loopback.hpp"

#include <algorithm>

namespace farside::nccl {

Loopback::Loopback(Network& network, const RailSet& device)
    : network_(network), staging_(network.engine().expose([](Registrar& registrar) {
          return registrar.allocate(Eager::longest + 1, Rights::none);
      })) {
    add_loops(device);
    stream_ = loops_.front()->new_stream();
}

void Loopback::add_loops(const RailSet& rails) {
    for (std::size_t rail = 0; (rails & ~rails_).any(); ++rail) {
        if (!rails[rail] || rails_[rail]) continue;
        loops_.push_back(network_.loop(rail));
        rails_.set(rail);
        for (auto& [region, views] : views_)
            views.push_back(loops_.back()->unpack(region->packed_key));
    }
}

void Loopback::add(const LocalRegion& region) {
    std::vector<std::shared_ptr<rma::RemoteRegion>> views;
    views.reserve(loops_.size());
    for (const std::shared_ptr<Link>& loop : loops_)
        views.push_back(loop->unpack(region.packed_key));
    views_[&region] = std::move(views);
}

void Loopback::remove(const LocalRegion* region) {
    const std::uint64_t mark = stream_->begin_flush();
    stream_->wait([&] { return stream_->has_finished(mark); }, Clock::time_point::max());
    std::erase_if(views_,
                  [&](const auto& each) { return region == nullptr || each.first == region; });
}

std::uint64_t Loopback::write(const LocalRegion& region, std::size_t offset, ByteView data) {
    std::copy_n(data.data(), data.size(), staging_->range.data());
    return submit(*views_.at(&region)[0], true, {staging_->range.data(), offset, data.size()});
}

std::uint64_t Loopback::flush(const LocalRegion& region, std::size_t offset) {
    add_loops(network_.engine().rails_called_on());
    std::uint64_t mark = 0;
    for (const std::shared_ptr<rma::RemoteRegion>& view : views_.at(&region))
        mark = submit(*view, false, {&staging_->range.back(), offset, 1});
    return mark;
}

std::uint64_t Loopback::submit(rma::RemoteRegion& region, bool write, const Piece& piece) {
    rma::Work work = rma::Work::transfer(region, write, rma::Layout(piece));
    work.local_region = staging_.get();
    stream_->submit(std::move(work));
    return stream_->submitted();
}

bool Loopback::has_finished(std::uint64_t mark) const {
    const bool finished = stream_->has_finished(mark);
    if (stream_->has_failed()) throw Error(stream_->failure());
    return finished;
}

}  // namespace farside::nccl
