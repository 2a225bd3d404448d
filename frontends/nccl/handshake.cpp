#include "nccl/handshake.hpp"

namespace farside::nccl {
namespace {

template <typename Kind>
Kind decode_as(const rma::Buffer& text) {
    Letter letter = decode(text.view());
    if (!std::holds_alternative<Kind>(letter))
        throw Error(Fault::malformed, "a peer began a connection with the wrong letter");
    return std::get<Kind>(std::move(letter));
}

}  // namespace

Handle Listener::handle() const {
    return Contact{Address::unpack(network_.engine().address()), box_.number()}.pack(device_);
}

std::unique_ptr<Receiver> Listener::accept() {
    network_.engine().poll();
    const std::optional<rma::Buffer> text = box_.take();
    return text ? std::make_unique<Receiver>(network_, device_, decode_as<Call>(*text)) : nullptr;
}

void Listener::close() {
    box_.shut();
    while (const std::unique_ptr<Receiver> unwanted = accept()) unwanted->close();
}

Dialler::Attempt Dialler::call(const RailSet& device, const Handle& handle) {
    rma::Engine& engine = network_.engine();
    const Contact contact = Contact::unpack(handle, Address::unpack(engine.address()).rails[0]);
    Attempt attempt{std::make_unique<Mailbox>(network_.mailboxes()),
                    std::make_unique<Link>(engine, contact.address, "the listening rank",
                                           rma::Preference{device, RailSet().set()})};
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
    Status status = contact.status();
    if (status.ok() && contact.letters().has_failed())
        status = {Fault::unreachable, "the listening rank has closed its listener"};
    const std::optional<rma::Buffer> text = found->second.box->take();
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
