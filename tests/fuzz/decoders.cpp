// libFuzzer targets for the decoders of untrusted bytes. FUZZ names one of the functions here.

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "memory/key.hpp"
#include "nccl/messaging/messages.hpp"
#include "rma/am/inbox.hpp"
#include "rma/target/applier.hpp"
#include "rma/wire/message.hpp"
#include "rma/wire/packet_text.hpp"
#include "transport/address.hpp"

namespace farside {
namespace {

// Whatever is accepted must encode to the same bytes again.
template <typename Decode>
void expect_refused_or_exact(ByteView bytes, Decode round_trip) {
    try {
        if (!std::ranges::equal(round_trip(bytes), bytes)) std::abort();
    } catch (const Error& error) {
        const Fault fault = error.status().fault;
        if (fault != Fault::malformed && fault != Fault::newer_version) std::abort();
    }
}

// Random bytes would never pass the checksum, so they are also tried as a sealed body.
template <typename T>
void fuzz_sealed(ByteView bytes) {
    const auto round_trip = [](ByteView packed) { return T::unpack(packed).pack(); };
    expect_refused_or_exact(bytes, round_trip);
    expect_refused_or_exact(T::envelope.seal(bytes), round_trip);
}

[[maybe_unused]] void key(ByteView bytes) { fuzz_sealed<Key>(bytes); }

[[maybe_unused]] void address(ByteView bytes) { fuzz_sealed<Address>(bytes); }

// Whatever they say, they must stay within the region, as the sanitizers check.
void apply_as_records(ByteView bytes, bool patiently) {
    Blob memory(300);
    const auto region = std::make_shared<LocalRegion>();
    region->range = memory;
    region->key.size = memory.size();
    region->key.rights = Rights::read_write;
    static shm::ZoneLocks locks;
    region->zone_locks = &locks;
    rma::Inbox inbox;
    rma::RegionTable regions;
    regions.add(region);
    rma::Applier applier(regions, &inbox);
    try {
        Blob fetched(applier.check(bytes, largest_batch).fetched);
        if (patiently) {
            applier.finish(bytes, fetched.data(), 0);
        } else if (applier.try_apply(bytes, fetched.data())) {
            std::abort();
        }
    } catch (const Error&) {
        if (memory != Blob(memory.size())) std::abort();
    }
}

template <typename... Bodies>
void fuzz_bodies(ByteView bytes) {
    (expect_refused_or_exact(bytes,
                             [](ByteView payload) {
                                 Blob again;
                                 rma::encode(rma::decode<Bodies>(payload), again);
                                 return again;
                             }),
     ...);
}

[[maybe_unused]] void message(ByteView bytes) {
    using namespace rma;
    apply_as_records(bytes, false);
    apply_as_records(bytes, true);
    if (describe_packet(bytes, bytes.size()).empty()) std::abort();
    fuzz_bodies<Hello, Welcome, Goodbye, LeaseRequest, Grant, Recall, GiveBack, Withdraw, Refusal>(
        bytes);
}

[[maybe_unused]] void nccl_message(ByteView bytes) {
    expect_refused_or_exact(bytes, [](ByteView text) {
        Blob again;
        const nccl::Message decoded = nccl::decode(text);
        Encoder{again}(static_cast<std::uint8_t>(decoded.index()));
        std::visit(Encoder{again}, decoded);
        return again;
    });
}

}  // namespace
}  // namespace farside

extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, std::size_t size) {
    farside::FUZZ({data, size});
    return 0;
}
