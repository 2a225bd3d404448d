#include "rma/target.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "os/identity.hpp"
#include "rma/batch.hpp"
#include "transport/shm/access.hpp"

namespace farside::rma {
namespace {

// All of them, before any is touched.
void check_extents(const std::vector<Extent>& extents, const LocalRegion& region, Rights needed) {
    if (region.key.backing == Backing::device) throw Error(Fault::unsupported, "device memory");
    for (const Extent& extent : extents) region.key.check(extent.offset, extent.bytes, needed);
}

}  // namespace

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
    const Guest& guest = found->second;
    std::visit(
        [&]<typename Body>(const Body& body) {
            if constexpr (std::derived_from<Body, Request>) {
                answer(message.to, guest, body);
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
    guests_[token] = {link, hello.cookie};
    mail_.send(link, {hello.cookie, Welcome{token}});
}

void Target::dismiss(std::uint64_t token) {
    guests_.erase(token);
    for (auto& [id, exposed] : regions_) {
        exposed.loans.erase(exposed.loans.lower_bound({token, 0}),
                            exposed.loans.upper_bound({token, UINT64_MAX}));
    }
}

void Target::lose(Link link) {
    std::vector<std::uint64_t> tokens;
    for (const auto& [token, guest] : guests_) {
        if (guest.link == link) tokens.push_back(token);
    }
    for (const std::uint64_t token : tokens) dismiss(token);
}

void Target::close(bool tell_guests) {
    while (!guests_.empty()) {
        const auto [token, guest] = *guests_.begin();
        if (tell_guests) mail_.send(guest.link, {guest.cookie, Closing{}});
        dismiss(token);
    }
    engine_ = os::random_number();  // nobody new is welcome
}

template <typename Body>
void Target::answer(std::uint64_t token, const Guest& guest, const Body& request) {
    Answer result;
    Fault fault = Fault::none;
    const auto found = regions_.find(request.region);
    try {
        if (found == regions_.end() || found->second.withdrawn_at) {
            fault = Fault::revoked;
        } else if constexpr (std::same_as<Body, Borrow>) {
            result = lend(request, found->second, token, guest);
        } else {
            result = apply(request, *found->second.region);
        }
    } catch (const Error& error) {
        fault = error.status().fault;
    }
    if (result.data.size() + Message::overhead > guest.link.rail->info().address.max_message) {
        result = {};
        fault = Fault::invalid_argument;
    }
    mail_.send(guest.link, {guest.cookie, Reply{request.serial, fault, result.value, result.data}},
               result.file);
}

Target::Answer Target::apply(const Put& put, const LocalRegion& region) {
    check_extents(put.extents, region, Rights::write);
    shm::fence();  // this may be the flag that announces an earlier put
    const std::byte* from = put.data.data();
    for (const Extent& extent : put.extents) {
        shm::copy(region.range.data() + extent.offset, from, extent.bytes);
        from += extent.bytes;
    }
    return {};
}

Target::Answer Target::apply(const Get& get, const LocalRegion& region) {
    check_extents(get.extents, region, Rights::read);
    gathered_.resize(largest_message);
    std::size_t filled = 0;
    for (const Extent& extent : get.extents) {
        shm::copy(&gathered_[filled], region.range.data() + extent.offset, extent.bytes);
        filled += extent.bytes;
    }
    shm::finish_loads();
    return {.data = ByteView(gathered_).first(filled)};
}

Target::Answer Target::apply(const Update& update, const LocalRegion& region) {
    region.key.check(update.offset, update.atomic);
    return {.value = shm::apply(update.atomic, &region.range[update.offset])};
}

Target::Answer Target::apply(const Records& batch, const LocalRegion& region) {
    check_extents({}, region, Rights::none);
    Record record;
    for (RecordReader reader(batch.records); reader.next(record);) record.check(region.key);
    gathered_.resize(largest_message);
    std::byte* fetched = gathered_.data();
    shm::fence();
    for (RecordReader reader(batch.records); reader.next(record);) {
        std::byte* const place = region.range.data() + record.offset;
        if (record.kind == Record::Kind::put) {
            shm::copy(place, record.data, record.bytes);
        } else if (record.kind == Record::Kind::get) {
            shm::copy(fetched, place, record.bytes);
        } else {
            record.atomic.deliver(shm::apply(record.atomic, place),
                                  record.fetches ? fetched : nullptr);
        }
        if (record.fetches) fetched += record.bytes;
    }
    shm::finish_loads();
    return {.data = {gathered_.data(), fetched}};
}

Target::Answer Target::lend(const Borrow& borrow, Exposed& exposed, std::uint64_t token,
                            const Guest& guest) const {
    const LocalRegion& region = *exposed.region;
    if (!std::ranges::equal(borrow.key_checksum, Envelope::checksum_in(region.packed_key))) {
        throw Error(Fault::malformed, "altered key");
    }
    const int file = guest.link.rail->info().within_host ? region.file.get() : -1;
    // A mapping does not run out.
    exposed.loans[{token, borrow.loan}] = file < 0 ? Clock::now() : Clock::time_point::max();
    return {.value = static_cast<std::uint64_t>(patience_ / 2ms), .file = file};
}

}  // namespace farside::rma
