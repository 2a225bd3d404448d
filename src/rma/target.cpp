#include "rma/target.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "os/identity.hpp"

namespace farside::rma {

void Target::expose(const LocalRegion& region) { regions_[region.key.region].region = &region; }

void Target::withdraw(const LocalRegion& region) {
    Exposed& exposed = regions_.at(region.key.region);
    exposed.withdrawn_at = Clock::now();
    for (const auto& [loan, granted] : exposed.loans) {
        const Guest& guest = guests_.at(loan.token);
        mail_.send(guest.link, {guest.cookie, Recall{loan.id}});
    }
}

// A loan lasts half our patience, which leaves the rest for its last transfers to end. So one that
// ran out long ago needs no wait, even if its borrower has died without a word.
bool Target::still_lent(const LocalRegion& region) const {
    const Exposed& exposed = regions_.at(region.key.region);
    const Clock::time_point now = Clock::now();
    return now < exposed.withdrawn_at.value_or(now) + patience_ &&
           std::ranges::any_of(
               exposed.loans,
               [&](const auto& loan) { return loan.second > now - (2 * patience_); });
}

void Target::serve(Rail& rail, const Message& message) {
    if (const auto* hello = std::get_if<Hello>(&message.body)) {
        if (message.to == engine_) welcome(rail, *hello);
        return;
    }
    const auto found = guests_.find(message.to);
    if (found == guests_.end()) return;
    std::visit(
        [&]<typename Body>(const Body& body) {
            if constexpr (std::derived_from<Body, Request>) {
                answer_in_turn(callers_.at(found->second.caller), body.number, message);
            } else if constexpr (std::same_as<Body, GiveBack>) {
                const auto exposed = regions_.find(body.region);
                if (exposed != regions_.end()) exposed->second.loans.erase({message.to, body.loan});
            } else if constexpr (std::same_as<Body, Goodbye>) {
                dismiss(message.to);
            }
        },
        message.body);
}

void Target::welcome(Rail& rail, const Hello& hello) {
    const Link link{&rail, rail.resolve(hello.endpoint)};
    const std::uint64_t token = os::random_number();
    guests_[token] = {link, hello.cookie, hello.caller};
    ++callers_[hello.caller].lanes;
    share_out_windows();
    mail_.send(link, {hello.cookie, Welcome{token}});
}

void Target::dismiss(std::uint64_t token) {
    const std::uint64_t caller = guests_.extract(token).mapped().caller;
    if (--callers_.at(caller).lanes == 0) callers_.erase(caller);
    share_out_windows();
    for (auto& [id, exposed] : regions_) {
        exposed.loans.erase(exposed.loans.lower_bound({token, 0}),
                            exposed.loans.upper_bound({token, UINT64_MAX}));
    }
}

// This bounds what can be on its way here when all callers send at once.
void Target::share_out_windows() {
    constexpr std::size_t requests_in_all = 512;
    mail_.advertise(static_cast<std::uint8_t>(std::clamp<std::size_t>(
        requests_in_all / (callers_.size() + 1), 2, Request::widest_window)));
}

void Target::lose(Link link) {
    std::vector<std::uint64_t> tokens;
    for (const auto& [token, guest] : guests_) {
        if (guest.link == link) tokens.push_back(token);
    }
    for (const std::uint64_t token : tokens) dismiss(token);
}

void Target::close(bool tell_guests) {
    mail_.send_receipts();
    while (!guests_.empty()) {
        const auto [token, guest] = *guests_.begin();
        if (tell_guests) mail_.send(guest.link, {guest.cookie, Closing{}});
        dismiss(token);
    }
    engine_ = os::random_number();  // nobody new is welcome
}

void Target::answer_in_turn(Caller& caller, std::uint64_t number, const Message& message) {
    if (number != caller.next) {
        if (number - caller.next < Request::widest_window) message.encode(caller.early[number]);
        return;
    }
    answer(message);
    while (const auto held = caller.early.extract(++caller.next))
        answer(Message::decode(held.mapped()));
}

void Target::answer(const Message& request) {
    const auto guest = guests_.find(request.to);
    if (guest == guests_.end()) return;
    if (const auto* batch = std::get_if<Records>(&request.body)) {
        apply(*batch, guest->second);
    } else {
        lend(std::get<Borrow>(request.body), request.to, guest->second);
    }
}

void Target::apply(const Records& batch, const Guest& guest) {
    Reply reply{batch.number, Fault::none, 0, {}};
    try {
        reply.data = applier_.apply(
            batch.records,
            [&](std::uint64_t id) -> const LocalRegion& { return *find(reply.value = id).region; },
            guest.link.rail->info().address.max_message - Message::overhead);
    } catch (const Error& error) {
        reply.fault = error.status().fault;
    }
    if (reply.fault != Fault::none || !reply.data.empty()) {
        mail_.send(guest.link, {guest.cookie, reply});
        return;
    }
    mail_.owe_receipt(guest.link, guest.cookie, batch.number);
    if (batch.prompt) mail_.send_receipt(guest.link);
}

void Target::lend(const Borrow& borrow, std::uint64_t token, const Guest& guest) {
    Reply reply{borrow.number, Fault::none, borrow.region, {}};
    int file = -1;
    try {
        Exposed& exposed = find(borrow.region);
        const LocalRegion& region = *exposed.region;
        if (!std::ranges::equal(borrow.key_checksum, Envelope::checksum_in(region.packed_key))) {
            throw Error(Fault::malformed, "altered key");
        }
        if (guest.link.rail->info().within_host) file = region.file.get();
        // A mapping does not run out.
        exposed.loans[{token, borrow.loan}] = file < 0 ? Clock::now() : Clock::time_point::max();
        reply.value = static_cast<std::uint64_t>(patience_ / 2ms);
    } catch (const Error& error) {
        reply.fault = error.status().fault;
    }
    mail_.send(guest.link, {guest.cookie, reply}, file);
}

Target::Exposed& Target::find(std::uint64_t region) {
    const auto found = regions_.find(region);
    if (found == regions_.end() || found->second.withdrawn_at)
        throw Error(Fault::revoked, "no such region");
    return found->second;
}

}  // namespace farside::rma
