#pragma once

namespace farside::nccl {

// NCCL's LL128 protocol takes a flag to vouch for the 120 bytes before it, which no rail promises.
// Turns it off unless NCCL_PROTO has a value, and warns if that allows it for any collective.
void avoid_ll128();

}  // namespace farside::nccl
