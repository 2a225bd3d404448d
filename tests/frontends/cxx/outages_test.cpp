// The TCP rail when a network fails. Each test makes the hosts `server`, `near` and `far`, with a
// cable from each of the last two to the first. Run it under scripts/isolated.

#include <fcntl.h>
#include <sched.h>

#include <filesystem>
#include <thread>

#include "os/fd.hpp"
#include "pair.hpp"

namespace farside {
namespace {

bool succeeds(const std::string& script) {
    return std::system(("set -e\n" + script).c_str()) == 0;  // NOLINT(*-env33-c): they are our own
}

void run(const std::string& script) {
    if (!succeeds(script)) throw std::runtime_error("this has failed: " + script);
}

// Moves this thread, and so the sockets and threads that it makes.
void move_to(const std::string& host) {
    const os::Fd name(::open(("/run/netns/" + host).c_str(), O_RDONLY | O_CLOEXEC));
    if (::setns(name.get(), CLONE_NEWNET) != 0) throw std::runtime_error("cannot enter " + host);
}

template <typename Condition>
bool eventually(Condition holds) {
    for (const Deadline end = soon(); !holds(); std::this_thread::sleep_for(10ms)) {
        if (std::chrono::steady_clock::now() > end) return false;
    }
    return true;
}

std::ptrdiff_t open_descriptors() {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

class Client {
  public:
    Client(std::string host, const Engine& server, const Region& region)
        : host_(std::move(host)),
          engine_((move_to(host_), impatient_engine())),
          peer_(need(engine_.add_peer(server.address()))),
          remote_(need(peer_.unpack(region.key()))) {}

    void start_again(const Engine& server, const Region& region) {
        move_to(host_);
        peer_.drop();
        peer_ = need(engine_.add_peer(server.address()));
        remote_ = need(peer_.unpack(region.key()));
    }

    Completion put(std::size_t offset, std::span<const std::byte> data) const {
        move_to(host_);
        return engine_.new_stream().put(remote_, offset, data.data(), data.size());
    }
    std::byte byte_at(std::size_t offset) const {
        move_to(host_);
        std::byte value{};
        const Status status = engine_.new_stream().get(remote_, offset, &value, 1).wait(soon());
        if (!status.ok()) throw Failure(status);
        return value;
    }

  private:
    std::string host_;
    Engine engine_;
    Peer peer_;
    RemoteRegion remote_;
};

class Outages : public testing::Test {
  protected:
    static Engine start_hosts() {
        run(R"(
            for host in server near far; do ip netns add $host; done
            subnet=0
            for host in near far; do
                subnet=$((subnet + 1))
                ip -n $host link add eth0 type veth peer name to-$host netns server
                ip -n $host address add 10.1.$subnet.2/24 dev eth0
                ip -n server address add 10.1.$subnet.1/24 dev to-$host
                ip -n $host link set eth0 addrgenmode none up
                ip -n server link set to-$host addrgenmode none up
            done)");
        const auto have_carriers = [] {
            return succeeds(
                "for host in server near far; do ip -n $host link; done | "
                "grep -c 'state UP' | grep -qx 4");
        };
        if (!eventually(have_carriers)) throw std::runtime_error("the links stay down");
        move_to("server");
        return impatient_engine();
    }
    void TearDown() override { run("for host in server near far; do ip netns delete $host; done"); }

    // No error reaches either side.
    static void cut_far_off() {
        run("ip netns exec server iptables-legacy -A INPUT -i to-far -j DROP");
    }
    static void mend() { run("ip netns exec server iptables-legacy -F INPUT"); }

    static constexpr std::size_t slice = 1 << 20;
    static constexpr std::size_t writers = 20;
    Engine server = start_hosts();
    Region region = need(server.allocate(writers * slice));
};

TEST_F(Outages, AConnectionThatAFirewallHasForgottenIsMadeAgain) {
    const Client client("far", server, region);
    // The second has a connection for bulk.
    for (int i = 0; i < 2; ++i) ASSERT_TRUE(ends(client.put(0, noise(slice))));
    // It tracks only the connections that begin from now on.
    run("ip netns exec server iptables-legacy -A INPUT -p tcp ! --syn -m conntrack --ctstate "
        "NEW,INVALID -j DROP");
    const Blob data(slice, std::byte{7});
    EXPECT_TRUE(ends(client.put(0, data)));
    EXPECT_EQ(client.byte_at(slice - 1), data.back());
    run("ip netns exec server iptables-legacy -nvL INPUT | grep -q '^ *[1-9].*DROP'");
}

TEST_F(Outages, APutThatHasFailedNeverLandsOnNewerData) {
    const Client early("far", server, region);
    const Client late("near", server, region);
    ASSERT_EQ(early.byte_at(0), std::byte{0});
    cut_far_off();
    ASSERT_TRUE(ends(early.put(0, Blob{std::byte{1}}), Fault::unreachable));
    ASSERT_TRUE(ends(late.put(0, Blob{std::byte{2}})));
    mend();
    // Only a socket that its kernel still has could send it again.
    EXPECT_TRUE(eventually([] { return succeeds("test -z \"$(ip netns exec far ss -Htn)\""); }));
    EXPECT_EQ(late.byte_at(0), std::byte{2});
}

// The server has no reason yet to distrust the client, and the client's link stays in use.
TEST_F(Outages, APutThatHasFailedByADropNeverLands) {
    Client client("far", server, region);
    ASSERT_EQ(client.byte_at(0), std::byte{0});
    cut_far_off();
    const Blob data{std::byte{1}};
    const Completion put = client.put(0, data);
    ASSERT_TRUE(eventually([&] {
        return put.test() || succeeds("ip netns exec far ss -Htn | awk '$3 != 0' | grep -q .");
    }));
    client.start_again(server, region);
    ASSERT_TRUE(ends(put, Fault::unreachable));
    mend();
    EXPECT_EQ(client.byte_at(0), std::byte{0});
}

TEST_F(Outages, WritersThatVanishCostTheServerNothingForGood) {
    const Client witness("near", server, region);
    ASSERT_EQ(witness.byte_at(0), std::byte{0});
    const std::ptrdiff_t descriptors = open_descriptors();
    // So slow that each put is cut off in the middle.
    run("tc -n far qdisc add dev eth0 root tbf rate 20mbit burst 32k latency 200ms");
    {
        const Blob data(slice, std::byte{1});
        std::vector<Client> clients;
        for (std::size_t i = 0; i < writers; ++i)
            clients.emplace_back("far", server, region).byte_at(0);
        std::vector<Completion> puts;
        puts.reserve(writers);
        for (const Client& client : clients) puts.push_back(client.put(puts.size() * slice, data));
        for (std::size_t i = 0; i < writers; ++i)
            ASSERT_TRUE(eventually([&] { return witness.byte_at(i * slice) == data[0]; }));
        cut_far_off();
        EXPECT_GT(std::ranges::count_if(
                      puts, [](const Completion& put) { return !put.wait(soon()).ok(); }),
                  16);
    }
    EXPECT_EQ(Client("near", server, region).byte_at(0), std::byte{1});
    EXPECT_TRUE(eventually([&] { return open_descriptors() <= descriptors; }));
}

}  // namespace
}  // namespace farside
