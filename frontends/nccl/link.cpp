#include "nccl/link.hpp"

namespace farside::nccl {

Link::Link(rma::Engine& engine, const Address& address, std::string name,
           const rma::Preference& preference)
    : engine_(engine),
      peer_(engine.add_peer(address.pack(), std::move(name), preference)),
      door_(unpack(door_of(address.engine).pack())),
      letters_(new_stream()) {
    letters_->set_session(true);
}

Key Link::door_of(std::uint64_t engine) {
    Key key;
    key.engine = key.region = engine;
    key.rights = Rights::write;
    return key;
}

void Link::post(std::uint64_t box, const Letter& letter, bool urgent) {
    thread_local Blob text;
    encode(letter, text);
    if (text.size() > longest_letter()) {
        throw Error(Fault::no_resources,
                    "an address or key of {} bytes is too long for a message to {}; name fewer "
                    "rails in FARSIDE_RAILS",
                    text.size(), name());
    }
    letters_->post_message(*door_, box, text, urgent);
}

}  // namespace farside::nccl
