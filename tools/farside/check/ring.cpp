#include "farside/check/ring.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "os/identity.hpp"

namespace farside::check {

Ring::Ring() {
    if (job::ProcessManager::offered()) launcher_ = job::ProcessManager::connect();
    if (!launcher_ || launcher_->pes() < 2) {
        if (launcher_) launcher_->leave();
        throw Error(
            "the check needs a process on each of two or more hosts; start it as in "
            "`srun -N 2 --mpi=pmix farside check` or `mpiexec -hosts a,b -n 2 farside check`");
    }
    const os::HostId here = os::HostId::of_this_thread();
    const int posting = launcher_->post(std::as_bytes(std::span(&here, 1)));
    std::vector<Blob> hosts;
    for (int pe = 0; pe < launcher_->pes(); ++pe) {
        Blob host = launcher_->get(pe, posting);
        if (std::ranges::count(hosts, host) != 0) continue;
        hosts.push_back(std::move(host));
        members_.push_back(pe);
    }
    if (members_.size() == 1) members_.push_back(1);
    place_ =
        static_cast<std::size_t>(std::ranges::find(members_, launcher_->pe()) - members_.begin());
}

Ring::~Ring() { launcher_->leave(); }

int Ring::post(const Json& mine) {
    const std::vector<std::uint8_t> packed = Json::to_cbor(mine);
    return launcher_->post(takes_part() ? std::as_bytes(std::span(packed)) : ByteView());
}

Json Ring::get(std::size_t place, int posting) {
    const Blob packed = launcher_->get(members_[place], posting);
    const auto* const start = reinterpret_cast<const std::uint8_t*>(packed.data());
    return Json::from_cbor(start, start + packed.size());
}

Json Ring::pass(const Json& mine) {
    const int posting = post(mine);
    return takes_part() ? get(next(), posting) : Json();
}

std::vector<Json> Ring::gather(const Json& mine) {
    const int posting = post(mine);
    std::vector<Json> all;
    for (std::size_t place = 0; place_ == 0 && place < members_.size(); ++place)
        all.push_back(get(place, posting));
    return all;
}

void Ring::take_turn(const std::function<void()>& work) {
    // The last of an odd number is next to the first.
    const std::size_t turn = place_ + 1 == members_.size() && place_ % 2 == 0 ? 2 : place_ % 2;
    for (std::size_t each = 0; each < 2 + (members_.size() % 2); ++each) {
        if (takes_part() && each == turn) work();
        launcher_->post({});
    }
}

}  // namespace farside::check
