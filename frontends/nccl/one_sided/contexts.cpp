#include "nccl/one_sided/contexts.hpp"

#include <algorithm>

namespace farside::nccl {
namespace {

const Window& window_at(Contexts::Spot spot) {
    if (spot.window == nullptr) throw Error("its memory's handle is null; call regMrSym first");
    return *spot.window;
}

rma::Work transfer(bool write, Contexts::Spot local, Contexts::Spot remote, std::uint32_t rank,
                   std::size_t bytes) {
    if (bytes == 0) return {};
    const LocalRegion& mine = *window_at(local).mine;
    mine.key.check(local.offset, bytes, Rights::read_write);
    rma::Work work = rma::Work::transfer(
        *window_at(remote).by_rank.at(rank), write,
        rma::Layout(Piece{mine.range.data() + local.offset, remote.offset, bytes}));
    work.local_region = &mine;
    return work;
}

}  // namespace

// What one context sends to one rank.
class Contexts::Flow {
  public:
    explicit Flow(Link& link) : data_(link.new_stream()), signals_(link.new_stream()) {}

    rma::Stream& data() const { return *data_; }
    bool is_idle() const { return held_.empty() && data_->idle() && signals_->idle(); }
    bool has_failed() const { return data_->has_failed() || signals_->has_failed(); }
    void throw_if_failed() const {
        if (has_failed()) throw Error(data_->has_failed() ? data_->failure() : signals_->failure());
    }

    rma::Ticket start(rma::Work&& work) const {
        if (work.region == nullptr && !work.update) return {};
        const rma::Ticket ticket = data_->submit(std::move(work));
        data_->begin_flush(ticket);
        return ticket;
    }
    void hold(const rma::WordUpdate& signal, Request& request) {
        request.is_held = true;
        held_.push_back(
            {data_->begin_flush(), signal.region->shared_from_this(), signal, &request});
    }
    // Each leaves in a batch of its own, and the target applies batches in order.
    void release_signals() {
        for (; !held_.empty() && data_->has_finished(held_.front().mark) && !has_failed();
             held_.pop_front()) {
            const Held& next = held_.front();
            next.request->ticket =
                signals_->update(*next.region, next.signal.offset, next.signal.atomic, nullptr);
            next.request->is_held = false;
            signals_->begin_flush();
        }
    }

  private:
    struct Held {
        std::uint64_t mark;  // of the data that it follows
        std::shared_ptr<rma::RemoteRegion> region;
        rma::WordUpdate signal;
        Request* request;
    };

    const std::shared_ptr<rma::Stream> data_;  // with the weak signals
    const std::shared_ptr<rma::Stream> signals_;
    std::deque<Held> held_;
};

Contexts::Contexts(Group& group, int count) : group_(group), count_(count) {
    if (count < 1) throw Error("it needs 1 context or more, not {}", count);
    group.remember(*this);
}

Contexts::~Contexts() { group_.forget(*this); }

Contexts::Flow& Contexts::flow_to(Address address) {
    if (address.context < 0 || address.context >= count_)
        throw Error("there is no context {}; choose from 0 to {}", address.context, count_ - 1);
    const std::uint64_t key = static_cast<std::uint64_t>(address.context) << 32 | address.rank;
    auto found = flows_.find(key);
    if (found == flows_.end())
        found = flows_.emplace(key, std::make_unique<Flow>(group_.link_to(address.rank))).first;
    return *found->second;
}

Contexts::Request& Contexts::new_request(Flow& flow, rma::Ticket ticket) {
    if (free_.empty()) free_.push_back(&requests_.emplace_back());
    Request& request = *free_.back() = {this, &flow, ticket};
    free_.pop_back();
    return request;
}

Contexts::Request& Contexts::put(Address address, Spot from, Spot to, std::size_t bytes,
                                 const std::optional<Signal>& signal) {
    const std::scoped_lock lock(mutex_);
    Flow& flow = flow_to(address);
    rma::Work work = transfer(true, from, to, address.rank, bytes);
    if (signal)
        work.update = {window_at(signal->word).by_rank.at(address.rank).get(),
                       signal->word.offset,
                       {AtomicOp::add, sizeof signal->addend, signal->addend}};
    flow.data().check(work);
    // A signal must not announce data that never came.
    flow.throw_if_failed();
    const bool holds = signal && signal->is_strong && (!flow.is_idle() || flow.has_failed());
    const std::optional<rma::WordUpdate> held =
        holds ? std::exchange(work.update, std::nullopt) : std::nullopt;
    Request& request = new_request(flow, flow.start(std::move(work)));
    if (held) flow.hold(*held, request);
    return request;
}

Contexts::Request& Contexts::get(Address address, Spot from, Spot to, std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    Flow& flow = flow_to(address);
    rma::Work work = transfer(false, to, from, address.rank, bytes);
    flow.data().check(work);
    return new_request(flow, flow.start(std::move(work)));
}

bool Contexts::test(Request& request) {
    const std::scoped_lock lock(mutex_);
    request.flow->release_signals();
    const bool done = !request.is_held && request.ticket.done();
    request.flow->throw_if_failed();
    if (!done) return false;
    request.owner = nullptr;
    free_.push_back(&request);
    return true;
}

bool Contexts::has_failed() {
    const std::scoped_lock lock(mutex_);
    return std::ranges::any_of(flows_, [](const auto& each) { return each.second->has_failed(); });
}

void Contexts::finish() {
    const std::scoped_lock lock(mutex_);
    for (const auto& entry : flows_) {
        Flow& flow = *entry.second;
        const auto has_ended = [&] {
            flow.release_signals();
            return flow.is_idle() || (flow.has_failed() && flow.data().idle());
        };
        flow.data().wait(has_ended, Clock::time_point::max());
    }
}

}  // namespace farside::nccl
