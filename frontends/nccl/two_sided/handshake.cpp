#include "nccl/two_sided/handshake.hpp"

namespace farside::nccl {
namespace {

constexpr Clock::duration between_knocks = 200ms;

template <typename Kind>
Kind decode_as(ByteView text) {
    Message message = decode(text);
    if (!std::holds_alternative<Kind>(message))
        throw Error(Fault::malformed, "a peer began a connection with the wrong message");
    return std::get<Kind>(std::move(message));
}

}  // namespace

Handle Listener::handle() const {
    return Contact{network_.engine().own_address(), box_.number()}.pack(device_);
}

std::unique_ptr<Receiver> Listener::accept() {
    network_.engine().poll();
    const std::optional<ByteView> text = box_.take();
    if (!text) return nullptr;
    const auto call = decode_as<Call>(*text);
    try {
        return std::make_unique<Receiver>(network_, device_, call);
    } catch (const std::exception&) {
        network_.dispatcher().turn_away(call.box);
        throw;
    }
}

void Listener::close() {
    box_.shut();
    for (bool more = true; more;) {
        try {
            const std::unique_ptr<Receiver> unwanted = accept();
            if ((more = unwanted != nullptr)) unwanted->close();
        } catch (const Error&) {  // NOLINT(*-empty-catch): that caller has been turned away
        }
    }
}

Dialler::Attempt Dialler::call(const RailSet& device, const Handle& handle) {
    rma::Engine& engine = network_.engine();
    const Contact contact = Contact::unpack(handle, engine.own_address().rails[0]);
    Attempt attempt{std::make_unique<Box>(network_.dispatcher().inbox()),
                    std::make_unique<Link>(engine, contact.address, "the listening rank",
                                           rma::Preference{device, RailSet().set()}),
                    contact.box, Clock::now() + between_knocks};
    Blob storage;
    attempt.contact->send(contact.box, Call{network_.party(*attempt.box, device, storage)});
    return attempt;
}

std::unique_ptr<Sender> Dialler::connect(const RailSet& device, Handle& handle) {
    network_.engine().poll();
    const std::scoped_lock lock(mutex_);
    auto found = attempts_.find(handle.attempt);
    if (found == attempts_.end()) {
        Attempt attempt = call(device, handle);
        handle.attempt = attempt.box->number();
        found = attempts_.emplace(handle.attempt, std::move(attempt)).first;
    }
    Link& contact = *found->second.contact;
    if (Attempt& waiting = found->second;
        Clock::now() >= waiting.next_knock && contact.messages().idle()) {
        waiting.next_knock = Clock::now() + between_knocks;
        contact.send(waiting.listener, Knock{waiting.box->number()});
    }
    Status status = contact.status();
    if (status.ok() && contact.messages().has_failed())
        status = {
            Fault::unreachable,
            "the listening rank has closed its listener, or could not accept us; see its log"};
    const std::optional<ByteView> text = found->second.box->take();
    if (!text && status.ok()) return nullptr;

    Attempt ended = std::move(attempts_.extract(found).mapped());
    if (!text) throw Error(status);
    return std::make_unique<Sender>(network_, std::move(ended.box), device,
                                    decode_as<Answer>(*text));
}

void Dialler::hang_up() {
    const std::scoped_lock lock(mutex_);
    attempts_.clear();
}

}  // namespace farside::nccl
