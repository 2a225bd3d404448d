#include "armci/requests.hpp"

#include <algorithm>

namespace farside::armci {

bool Request::has_ended() const {
    const bool ended = only_reads_buffer ? operation.source_is_free() : operation.done();
    channel->check();
    return ended;
}

void Requests::add(Ticket* handle, std::optional<Request> request) {
    Ticket ticket = ended;
    if (job_.networked()) {
        const std::scoped_lock lock(mutex_);
        if (request && !request->has_ended()) {
            forget_ended();
            ticket = 1 + static_cast<Ticket>((forgotten_ + open_.size()) & ticket_mask);
            open_.push_back(*request);
        }
        if (aggregates_.contains(handle)) ticket = every_request;
    }
    if (handle != nullptr) *handle = ticket;
}

void Requests::forget_ended() {
    for (; !open_.empty() && open_.front().has_ended(); ++forgotten_) open_.pop_front();
}

std::vector<Request> Requests::open_under(Ticket ticket) {
    if (ticket == ended) return {};
    const std::scoped_lock lock(mutex_);
    forget_ended();
    if (ticket == every_request) return {open_.begin(), open_.end()};
    const std::size_t index = (static_cast<std::uint32_t>(ticket) - 1 - forgotten_) & ticket_mask;
    if (index >= open_.size()) return {};
    return {open_[index]};
}

void Requests::wait(Ticket ticket) {
    for (const Request& request : open_under(ticket)) request.wait();
}

bool Requests::test(Ticket ticket) {
    const std::vector<Request> requests = open_under(ticket);
    const auto open = std::ranges::find_if_not(requests, &Request::has_ended);
    if (open == requests.end()) return true;
    open->channel->begin_flush(open->operation);
    job_.waiter().let_others_run();
    return false;
}

void Requests::wait_for_rank(int rank) {
    for (const Request& request : open_under(every_request)) {
        if (request.rank == rank) request.wait();
    }
}

void Requests::set_aggregate(Ticket& handle, bool aggregate) {
    const std::scoped_lock lock(mutex_);
    if (aggregate) {
        aggregates_.insert(&handle);
    } else {
        aggregates_.erase(&handle);
    }
}

}  // namespace farside::armci
