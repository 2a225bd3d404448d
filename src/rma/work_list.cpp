#include "rma/work_list.hpp"

#include "rma/remote_region.hpp"

namespace farside::rma {

Peer& Work::peer() const { return notice ? *notice->peer : first_region().peer(); }

void WorkList::turn_to(RemoteRegion& region) {
    const auto [entry, added] = indices_.try_emplace(&region, lists_.size());
    if (added) lists_.emplace_back(List{&region, {}}).pieces.reserve(expected_);
    latest_ = &region;
    latest_index_ = entry->second;
}

std::vector<Work> WorkList::finish(std::optional<Notice> notice) && {
    std::vector<Work> works;
    works.reserve(lists_.size());
    for (auto& [region, pieces] : lists_)
        works.push_back(Work::transfer(*region, write_, Layout(std::move(pieces))));
    if (!notice) return works;
    if (works.empty()) works.emplace_back();
    works[0].notice = std::move(notice);
    return works;
}

}  // namespace farside::rma
