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
        for (const auto& [cookie, token] : callers_.at(loan.caller).tokens)
            mail_.send(guests_.at(token).link, {cookie, Recall{loan.id}});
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
    Guest& guest = found->second;
    if (std::exchange(guest.lost, false)) out_of_reach_.erase(guest.caller->id);
    std::visit(
        [&]<typename Body>(const Body& body) {
            if constexpr (std::derived_from<Body, Request>) {
                take(body, message, guest);
            } else if constexpr (std::same_as<Body, GiveBack>) {
                const auto exposed = regions_.find(body.region);
                if (exposed != regions_.end())
                    exposed->second.loans.erase({guest.caller->id, body.loan});
            } else if constexpr (std::same_as<Body, Goodbye>) {
                dismiss(guest.caller->id);
            }
        },
        message.body);
}

void Target::welcome(Rail& rail, const Hello& hello) {
    const Link link{&rail, rail.resolve(hello.endpoint)};
    called_on_.insert(&rail);
    dismiss(hello.replaces);
    Caller& caller = callers_[hello.caller];
    if (caller.session == 0) {
        caller.id = hello.caller;
        caller.session = os::random_number();
        share_out_windows();
    }
    std::uint64_t& token = caller.tokens[hello.cookie];
    if (token == 0) token = os::random_number();
    guests_[token] = {link, hello.cookie, &caller};
    out_of_reach_.erase(caller.id);
    mail_.send(link, {hello.cookie, Welcome{token, caller.session, moves_}});
}

void Target::announce_move(const Rail& rail, std::size_t index) {
    constexpr std::size_t most_that_fit = 6;
    std::erase_if(moves_, [&](const Welcome::Move& move) { return move.rail == index; });
    if (moves_.size() == most_that_fit) moves_.erase(moves_.begin());
    moves_.push_back({static_cast<std::uint8_t>(index), rail.info().address.endpoint});
    for (const auto& [token, guest] : guests_)
        mail_.send(guest.link, {guest.cookie, Welcome{token, guest.caller->session, moves_}});
}

void Target::dismiss(std::uint64_t caller) {
    const auto leaving = callers_.extract(caller);
    if (!leaving) return;
    for (const auto& [cookie, token] : leaving.mapped().tokens) guests_.erase(token);
    out_of_reach_.erase(caller);
    share_out_windows();
    for (auto& [id, exposed] : regions_) {
        exposed.loans.erase(exposed.loans.lower_bound({caller, 0}),
                            exposed.loans.upper_bound({caller, UINT64_MAX}));
    }
}

// This bounds what can be on its way here when all callers send at once.
void Target::share_out_windows() {
    constexpr std::size_t requests_in_all = 512;
    mail_.advertise(static_cast<std::uint8_t>(std::clamp<std::size_t>(
        requests_in_all / (callers_.size() + 1), 2, Request::widest_window)));
}

void Target::lose(Link link) {
    std::vector<std::uint64_t> gone;
    for (auto& [token, guest] : guests_) {
        if (guest.link != link) continue;
        guest.lost = true;
        if (link.rail->info().within_host) {
            gone.push_back(guest.caller->id);
        } else if (all_lanes_lost(*guest.caller)) {
            out_of_reach_.try_emplace(guest.caller->id, Doubt{Clock::now()});
        }
    }
    for (const std::uint64_t caller : gone) dismiss(caller);
}

bool Target::all_lanes_lost(const Caller& caller) const {
    return std::ranges::all_of(caller.tokens,
                               [&](const auto& lane) { return guests_.at(lane.second).lost; });
}

// A caller with nothing to ask is silent, so only links that keep failing show that it has gone.
void Target::tick(Clock::time_point now) {
    constexpr int most_tries = 8;
    for (const auto& [id, doubt] : std::unordered_map(out_of_reach_)) {
        if (now - doubt.last_try < 4 * patience_) continue;  // the mailroom gives up sooner
        const Caller& caller = callers_.at(id);
        if (!all_lanes_lost(caller)) {
            out_of_reach_.erase(id);
        } else if (doubt.tries == most_tries) {
            dismiss(id);
        } else {
            out_of_reach_[id] = {now, doubt.tries + 1};
            for (const auto& [cookie, token] : caller.tokens) {
                guests_.at(token).lost = false;
                mail_.send(guests_.at(token).link, {cookie, Blank{}});
            }
        }
    }
}

void Target::close(bool tell_guests) {
    mail_.send_receipts();
    for (const auto& [token, guest] : guests_) {
        if (tell_guests) mail_.send(guest.link, {guest.cookie, Closing{}});
    }
    while (!callers_.empty()) dismiss(callers_.begin()->first);
    engine_ = os::random_number();  // nobody new is welcome
}

void Target::take(const Request& request, const Message& message, const Guest& guest) {
    Ledger& ledger = guest.caller->ledger;
    const auto* const batch = std::get_if<Records>(&message.body);
    switch (ledger.look_up(request)) {
        case Ledger::Standing::ignored:
            return;
        case Ledger::Standing::applied:
            answer(message, true);
            return;
        case Ledger::Standing::early:
            if (batch != nullptr && !batch->stripe) {
                ledger.hold(request.number, message);
                return;
            }
            break;
        case Ledger::Standing::due:
            break;
    }
    answer(message, false);
    ledger.note_applied(request.number);
    while (const auto held = ledger.take_due()) {
        answer(Message::decode(held.mapped().view()), false);
        ledger.note_applied(held.key());
    }
}

// A loan, and a stripe that is only read, change nothing and are simply done again.
void Target::answer(const Message& request, bool again) {
    const Guest& guest = guests_.at(request.to);
    const auto* const batch = std::get_if<Records>(&request.body);
    if (batch == nullptr) {
        lend(std::get<Borrow>(request.body), guest);
        return;
    }
    const Ledger::Kept* const kept = again ? guest.caller->ledger.reply_to(batch->number) : nullptr;
    if (again && kept == nullptr) {
        confirm(*batch, guest);
    } else if (again && (!batch->stripe || kept->reply.fault != Fault::none)) {
        mail_.send(guest.link, {guest.cookie, kept->reply, kept->fetched.view()});
    } else {
        apply(*batch, request.payload, guest);
    }
}

void Target::apply(const Records& batch, ByteView records, const Guest& guest) {
    Reply reply{batch.number};
    ByteView fetched;
    try {
        const auto find_region = [&](std::uint64_t id) -> const LocalRegion& {
            return *find(reply.value = id).region;
        };
        const std::size_t room = guest.link.rail->info().address.max_message - Message::overhead;
        fetched = batch.stripe ? applier_.apply_stripe(records, find_region, room)
                               : applier_.apply(records, find_region, room);
    } catch (const Error& error) {
        reply.fault = error.fault();
    }
    if (reply.fault == Fault::none && fetched.empty()) {
        confirm(batch, guest);
        return;
    }
    mail_.send(guest.link, {guest.cookie, reply, fetched});
    Ledger& ledger = guest.caller->ledger;
    if (ledger.reply_to(batch.number) == nullptr)
        ledger.keep(reply, batch.stripe ? ByteView() : fetched);
}

void Target::confirm(const Records& batch, const Guest& guest) {
    mail_.owe_receipt(guest.link, guest.cookie, batch.number);
    if (batch.prompt) mail_.send_receipt(guest.link);
}

void Target::lend(const Borrow& borrow, const Guest& guest) {
    Reply reply{borrow.number, Fault::none, borrow.region};
    int file = -1;
    try {
        Exposed& exposed = find(borrow.region);
        const LocalRegion& region = *exposed.region;
        if (!std::ranges::equal(borrow.key_checksum, Envelope::checksum_in(region.packed_key))) {
            throw Error(Fault::malformed, "altered key");
        }
        if (guest.link.rail->info().within_host) file = region.file.get();
        // A mapping does not run out.
        exposed.loans[{guest.caller->id, borrow.loan}] =
            file < 0 ? Clock::now() : Clock::time_point::max();
        reply.value = static_cast<std::uint64_t>(patience_ / 2ms);
    } catch (const Error& error) {
        reply.fault = error.fault();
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
