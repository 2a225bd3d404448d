// Operations leave in any order, read their buffers as late as they may, and take effect at the
// target in any order again.

#include <cstring>

#include "endpoint.hpp"

namespace strict {
namespace {

void complete(Endpoint& self, const Posted& posted, std::size_t bytes, std::uint64_t flags,
              int error = 0) {
    require(std::ranges::all_of(providers_part(posted.context),
                                [](auto byte) { return byte == scribble; }),
            "a context is the provider's until its completion");
    require(self.queue->entries.size() < self.queue->size, "the completion queue does not overrun");
    fi_cq_err_entry& entry = self.queue->entries.emplace_back();
    entry.op_context = posted.context;
    entry.flags = flags;
    entry.len = bytes;
    entry.err = error;
}

void finish(Endpoint& self, const Posted& posted, int error = 0) {
    if (posted.kind == Kind::answer) return;
    --self.in_send_queue;
    complete(self, posted, 0, local_access(posted.kind), error);
}

std::array<Cut, 2> cuts{};

bool put_on_wire(const Endpoint& self, const Name& to, Bytes packet) {
    const sockaddr_un address = socket_address(to);
    return ::sendto(self.queue->socket, packet.data(), packet.size(), 0,
                    reinterpret_cast<const sockaddr*>(&address), sizeof address) >= 0;
}

// Returns false if it must stay for now.
bool transmit(Endpoint& self, Posted& posted) {
    const Cut cut = posted.kind == Kind::answer ? Cut::none : cuts.at(self.domain->nic);
    if (cut == Cut::delay) return false;
    if (cut == Cut::silence || (cut == Cut::errors && self.random() % 2 == 0)) {
        if (cut == Cut::errors || !posted.awaits_answer)
            finish(self, posted, cut == Cut::errors ? FI_EIO : 0);
        return true;
    }
    Header header{posted.kind,
                  self.name,
                  posted.serial,
                  posted.remote,
                  posted.immediate.value_or(0),
                  posted.immediate.has_value(),
                  posted.refused};
    Bytes data = posted.answer;
    if (!posted.injected && (posted.kind == Kind::send || posted.kind == Kind::write)) {
        data = find_local(*self.domain, posted.descriptor, posted.local, local_access(posted.kind))
                   .subspan(posted.kind == Kind::send ? rules().prefix : 0);
    }
    // Not straight from the buffer, whose padding a sanitizer would object to.
    std::memcpy(self.buffer.data(), &header, sizeof header);
    std::ranges::copy(data, &self.buffer[sizeof header]);
    const Bytes packet = Bytes(self.buffer).first(sizeof header + data.size());
    if (cut == Cut::errors) {
        self.stragglers.push_back({Time::now() + std::chrono::milliseconds(100),
                                   posted.to,
                                   {packet.begin(), packet.end()}});
        finish(self, posted, FI_EIO);
        return true;
    }
    if (!put_on_wire(self, posted.to, packet)) {
        if (errno == EAGAIN) return false;
        finish(self, posted, FI_EHOSTUNREACH);
        return true;
    }
    if (posted.kind != Kind::answer) {
        if (posted.serial < self.latest_sent) ++totals.overtaken;
        self.latest_sent = std::max(self.latest_sent, posted.serial);
    }
    if (posted.awaits_answer) {
        self.unanswered[posted.serial] = posted;
    } else {
        finish(self, posted);
    }
    return true;
}

bool receive(Endpoint& self, const Packet& packet) {
    if (self.receives.empty()) return false;
    const Posted posted = self.receives.front();
    self.receives.pop_front();
    find_local(*self.domain, posted.descriptor, posted.local, FI_RECV);
    require(rules().prefix + packet.data.size() <= posted.local.size(),
            "a message fits its buffer");
    std::ranges::fill(posted.local.first(rules().prefix), std::byte{scribble});
    std::ranges::copy(packet.data, &posted.local[rules().prefix]);
    complete(self, posted, rules().prefix + packet.data.size(), FI_RECV);
    return true;
}

bool apply(Endpoint& self, const Packet& packet) {
    const Header& header = packet.header;
    if (header.kind == Kind::send) {
        self.domain->finish_writes();
        return receive(self, packet);
    }
    if (header.kind == Kind::answer) {
        const auto waiting = self.unanswered.extract(header.serial);
        if (!waiting) return true;
        const Posted& posted = waiting.mapped();
        const Bytes buffer =
            find_local(*self.domain, posted.descriptor, posted.local, local_access(posted.kind));
        std::ranges::copy(packet.data, buffer.begin());
        finish(self, posted, header.refused ? FI_EACCES : 0);
        return true;
    }
    Posted answer;
    answer.kind = Kind::answer;
    answer.to = header.from;
    answer.serial = header.serial;
    const Bytes memory = find_remote(*self.domain, header.remote,
                                     header.kind == Kind::write ? FI_REMOTE_WRITE : FI_REMOTE_READ);
    if (memory.empty()) {
        answer.refused = true;
        ++totals.refused;
    } else if (header.kind == Kind::write) {
        self.domain->in_the_nic.emplace_back(memory.data(), packet.data);
        if (!rules().is_verbs()) self.domain->finish_writes();
        if (header.has_immediate) {
            fi_cq_err_entry& entry = self.queue->entries.emplace_back();
            entry.flags = FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA;
            entry.data = header.immediate;
        }
    } else {
        self.domain->finish_writes();
        answer.answer.assign(memory.begin(), memory.end());
    }
    self.leaving.push_back(std::move(answer));
    return true;
}

template <typename Item, typename Step>
void do_some(Endpoint& self, std::vector<Item>& items, Step step) {
    std::ranges::shuffle(items, self.random);
    std::erase_if(items, [&](Item& item) { return self.random() % 3 != 0 && step(self, item); });
}

}  // namespace

void progress(Endpoint& self) {
    // NOLINTBEGIN(*BlockInCriticalSection): the socket does not block
    for (ssize_t size = 0;
         (size = ::recv(self.queue->socket, self.buffer.data(), self.buffer.size(), 0)) > 0;) {
        Packet& packet = self.arrived.emplace_back();
        std::memcpy(&packet.header, self.buffer.data(), sizeof(Header));
        packet.data.assign(self.buffer.begin() + sizeof(Header), self.buffer.begin() + size);
    }
    // NOLINTEND(*BlockInCriticalSection)
    for (auto& late = self.stragglers; !late.empty() && late[0].due <= Time::now();
         late.pop_front())
        put_on_wire(self, late[0].to, late[0].packet);
    do_some(self, self.arrived, apply);
    do_some(self, self.leaving, transmit);
}

void cut(std::size_t nic, Cut how) {
    const std::scoped_lock lock(big_lock);
    cuts.at(nic) = how;
}

}  // namespace strict
