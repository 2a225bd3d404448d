#include "transport/tcp/discovery.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"
#include "os/identity.hpp"
#include "transport/tcp/endpoint.hpp"
#include "transport/tcp/kernel_sockets.hpp"

namespace farside::tcp {
namespace {

// About what one core moves through the kernel's side of one connection.
constexpr std::uint32_t megabytes_for_each_socket = 2500;

// A cloud's NIC tells no speed, and its network limits each connection.
std::size_t bulk_channels_of(const os::Interface& nic) {
    const long megabits = os::megabits_per_second_of(nic.name);
    if (megabits == 0 && !nic.addresses[0].is_loopback()) return TcpEndpoint::most_bulk_channels;
    return megabytes_per_second_at(megabits) / megabytes_for_each_socket;
}

bool shares_a_subnet(const os::Interface& nic, const os::IpAddress& ip,
                     std::span<const os::Interface> all) {
    return !ip.is_link_local_v6() && std::ranges::any_of(all, [&](const os::Interface& other) {
        return other.index != nic.index &&
               std::ranges::any_of(other.addresses, [&](const os::IpAddress& each) {
                   return each.shares_subnet_with(ip);
               });
    });
}

class TcpDomain final : public Domain {
  public:
    TcpDomain(const os::Interface& nic, std::span<const os::Interface> all,
              const Settings& settings, std::vector<os::SocketAddress> advertised)
        : nic_(nic) {
        auto sockets = std::make_unique<KernelSockets>(nic);
        Name name = new_name();
        std::optional<Error> failure;
        for (const os::IpAddress& ip : nic.addresses) {
            if (name.addresses.size() + advertised.size() == Name::most_addresses) break;
            os::SocketAddress address{
                ip, name.addresses.empty() ? std::uint16_t{0} : name.addresses[0].port};
            try {
                sockets->listen(address, settings.ports, shares_a_subnet(nic, ip, all));
                name.addresses.push_back(address);
            } catch (const Error& error) {
                if (settings.ports && ip.bytes.size() == sizeof(in_addr)) throw;
                failure = failure.value_or(error);  // an IPv6 address may not be ready for use
            }
        }
        if (name.addresses.empty())
            throw Error(failure.value().status());  // NOLINT(*-optional-access)
        const os::SocketAddress first = name.addresses[0];
        for (os::SocketAddress& each : advertised)
            each.port = each.port == 0 ? first.port : each.port;
        name.addresses.insert(name.addresses.begin(), advertised.begin(), advertised.end());

        info_.address = {std::string(family), nic.name, name.pack(), first.ip, longest_message};
        info_.latency_ns = socket_latency_ns;
        info_.megabytes_per_second = megabytes_per_second_at(os::megabits_per_second_of(nic.name));
        info_.queue_depth = FrameQueue::most_frames;
        info_.lingers = true;
        info_.takes_lists = true;
        first_ = open(std::move(sockets), name);
    }

    std::unique_ptr<RailMemory> register_memory(os::Bytes /*range*/,
                                                const RegionOptions& /*options*/,
                                                bool /*writable*/) override {
        throw Error(Fault::unsupported, "the TCP rail registers no memory");
    }

    // The later ones need no listener, since they are answered on their own connections.
    std::unique_ptr<Endpoint> open_endpoint() override {
        return first_ ? std::move(first_) : open(std::make_unique<KernelSockets>(nic_), new_name());
    }

  private:
    static Name new_name() { return {os::random_number(), os::random_number(), {}}; }

    std::unique_ptr<Endpoint> open(std::unique_ptr<Sockets> sockets, const Name& name) const {
        return std::make_unique<TcpEndpoint>(std::move(sockets), name, bulk_channels_of(nic_));
    }

    const os::Interface nic_;
    std::unique_ptr<Endpoint> first_;
};

std::vector<os::SocketAddress> look_up_advertised(const Settings& settings) {
    std::vector<os::SocketAddress> all;
    try {
        for (const auto& [host, port] : settings.advertised)
            std::ranges::copy(os::SocketAddress::look_up(host, port), std::back_inserter(all));
    } catch (const Error& error) {
        throw Error("FARSIDE_ADVERTISE is invalid: {}; give an address instead", error.what());
    }
    if (all.size() > Name::most_addresses / 2)
        throw Error("FARSIDE_ADVERTISE gives {} addresses; give {} at most", all.size(),
                    Name::most_addresses / 2);
    return all;
}

bool is_loopback(const os::Interface& nic) {
    return std::ranges::all_of(nic.addresses, &os::IpAddress::is_loopback);
}

bool is_only_link_local(const os::Interface& nic) { return nic.addresses[0].is_link_local_v6(); }

void note(Rails& rails, const os::Interface& nic, std::string objection) {
    rails.candidates.push_back(
        {std::string(family), nic.name, nic.addresses[0].text(), std::move(objection)});
}

// Those that the settings allow, with only such addresses. Throws if there is none.
std::vector<os::Interface> choose(const std::vector<os::Interface>& all, const Settings& settings,
                                  Rails& rails) {
    std::vector<RailName> names;
    std::vector<os::Interface> wanted;
    // The host's end of each container's veth has such an address.
    const bool skips_link_local =
        settings.rails.empty() && std::ranges::any_of(all, [](const auto& nic) {
            return !is_loopback(nic) && !is_only_link_local(nic);
        });
    for (const os::Interface& nic : all) {
        os::Interface allowed{nic.name, nic.index, {}};
        // As with libfabric's sockets, each subnet counts as a fabric.
        for (const os::IpAddress& ip : nic.addresses) {
            names.push_back({nic.name, ip.subnet().text()});
            const bool is_excluded =
                settings.rails.empty() && !settings.only_ip.empty() && ip.bytes != settings.only_ip;
            if (names.back().is_allowed_by(settings) && !is_excluded)
                allowed.addresses.push_back(ip);
        }
        if (allowed.addresses.empty()) {
            note(rails, nic, "FARSIDE_RAILS does not name it");
        } else if (skips_link_local && is_only_link_local(nic)) {
            note(rails, nic,
                 "it has only a link-local address; name it in FARSIDE_RAILS to use it");
        } else {
            wanted.push_back(std::move(allowed));
        }
    }
    check_rail_names(settings, names);
    if (wanted.empty())
        throw Error(Fault::unreachable,
                    "no network interface is up and has an address; see `ip address`");
    return wanted;
}

}  // namespace

void discover(const Settings& settings, Rails& rails) {
    const std::vector<os::Interface> all = os::list_interfaces();
    const std::vector<os::Interface> wanted = choose(all, settings, rails);
    const std::vector<os::SocketAddress> advertised = look_up_advertised(settings);
    std::optional<Error> failure;
    bool any_open = false;
    for (const os::Interface& nic : wanted) {
        try {
            if (rails.open.size() == most_rails) throw Error("there are too many rails");
            const bool advertises = !is_loopback(nic) || wanted.size() == 1;
            rails.open.push_back(std::make_unique<TcpDomain>(
                nic, all, settings, advertises ? advertised : std::vector<os::SocketAddress>()));
            note(rails, nic, "");
            any_open = true;
        } catch (const Error& error) {
            note(rails, nic, error.what());
            failure = failure.value_or(error);
        }
    }
    if (!failure) return;
    if (!any_open || settings.ports) throw Error(failure->status());
    log("an interface is left out: {}; see `farside info`, or set FARSIDE_RAILS", failure->what());
}

}  // namespace farside::tcp
