#include "nccl/messaging/contact.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "os/net/interfaces.hpp"
#include "transport/tcp/name.hpp"

namespace farside::nccl {
namespace {

// Its version is also that of the plugin's messages, and of the engine's.
constexpr Envelope handle_envelope{"FSN", 2, "connection handle"};

struct PackedContact {
    struct Rail {
        Blob endpoint;  // without its trailing zeroes
        std::uint8_t endpoint_bytes = 0;
        std::uint8_t prefix_bits = 0;
        static void fields(auto& self, auto& codec) {
            codec(self.endpoint, self.endpoint_bytes, self.prefix_bits);
        }
    };

    std::uint64_t engine = 0;
    os::HostId host;
    std::uint64_t box = 0;
    std::uint16_t family = 0;
    std::vector<Rail> rails;

    static void fields(auto& self, auto& codec) {
        codec(self.engine, self.host, self.box, self.family, self.rails);
    }
};

std::uint16_t digest_of(const std::string& family) {
    const auto add = [](unsigned sum, unsigned char message) { return (sum * 31) + message; };
    return static_cast<std::uint16_t>(std::accumulate(family.begin(), family.end(), 0U, add));
}

PackedContact::Rail shorten(const RailAddress& rail, std::size_t most_addresses) {
    Blob endpoint = rail.endpoint;
    if (rail.family == tcp::family) {
        tcp::Name name = tcp::Name::unpack(endpoint);
        name.addresses.resize(std::min<std::size_t>(name.addresses.size(), most_addresses));
        if (name.addresses.back().ip.is_link_local_v6()) name.addresses.resize(1);
        endpoint = name.pack();
    }
    const auto whole = static_cast<std::uint8_t>(endpoint.size());
    while (!endpoint.empty() && endpoint.back() == std::byte{0}) endpoint.pop_back();
    return {endpoint, whole, rail.ip.prefix_bits};
}

}  // namespace

Handle Contact::pack(const RailSet& device) const {
    Handle handle;
    const std::size_t room = handle.contact.size() - handle_envelope.seal({}).size();
    PackedContact packed{address.engine, address.host, box, digest_of(address.rails[0].family), {}};
    Blob body;
    std::vector<std::size_t> order(address.rails.size());
    std::iota(order.begin(), order.end(), std::size_t{0});
    const auto is_loopback = [](const RailAddress& rail) { return rail.ip.is_loopback(); };
    std::ranges::sort(order, {}, [&](std::size_t index) {
        const RailAddress& rail = address.rails[index];
        return std::tuple(is_loopback(rail), os::is_private_bridge(rail.name), !device[index],
                          index);
    });
    const bool is_lone = std::ssize(order) - std::ranges::count_if(address.rails, is_loopback) < 2;
    for (const std::size_t rail : order) {
        packed.rails.push_back(shorten(address.rails[rail], is_lone ? 2 : 1));
        Blob longer;
        Encoder{longer}(packed);
        if (longer.size() <= room) {
            body = longer;
        } else {
            packed.rails.pop_back();
        }
    }
    if (body.empty()) {
        throw Error(Fault::unsupported,
                    "the addresses of {} are too long for NCCL; choose another FI_PROVIDER",
                    address.rails[0].family);
    }
    body.resize(room);
    std::ranges::copy(handle_envelope.seal(body), handle.contact.begin());
    return handle;
}

Contact Contact::unpack(const Handle& handle, const RailAddress& ours) {
    PackedContact packed;
    Decoder(handle_envelope.open(handle.contact), handle_envelope.what)(packed);
    if (packed.family != digest_of(ours.family)) {
        throw Error(Fault::unreachable,
                    "the listening rank's provider is not {}; give all ranks the same "
                    "FARSIDE_TRANSPORT and FI_PROVIDER",
                    ours.family);
    }
    Contact contact{{packed.engine, packed.host, {}}, packed.box};
    for (const PackedContact::Rail& each : packed.rails) {
        RailAddress rail{ours.family, "its NIC", each.endpoint, {}, ours.max_message};
        rail.endpoint.resize(each.endpoint_bytes);
        if (ours.family == tcp::family) {
            for (const os::IpAddress& ip : tcp::Name::unpack(rail.endpoint).ips()) {
                if (rail.ip.empty()) rail.ip = ip;
            }
        } else if (!ours.ip.empty()) {
            rail.ip = {os::IpAddress::of(rail.endpoint).bytes, each.prefix_bits};
        }
        if (!rail.ip.empty()) rail.name = rail.ip.text();
        contact.address.rails.push_back(std::move(rail));
    }
    return contact;
}

}  // namespace farside::nccl
