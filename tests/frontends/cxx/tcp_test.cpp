// What is particular to our own TCP rail.

#include <netinet/tcp.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <filesystem>
#include <thread>

#include "other_process.hpp"
#include "pair.hpp"
#include "transport/address.hpp"
#include "transport/tcp/name.hpp"

namespace farside {
namespace {

class Tcp : public Pair {
  protected:
    void SetUp() override {
        if (address.rails[0].family != tcp::family) GTEST_SKIP() << "it is another rail";
    }

    os::Fd call() const {
        const os::SocketAddress::Native to =
            tcp::Name::unpack(address.rails[0].endpoint).addresses[0].native();
        os::Fd caller(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
        if (!caller || ::connect(caller.get(), &to.any, to.size) != 0)
            throw std::runtime_error("cannot connect");
        const timeval patience{60, 0};
        ::setsockopt(caller.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
        return caller;
    }
    static bool is_dropped(const os::Fd& caller) {
        char byte = 0;
        const ssize_t result = ::recv(caller.get(), &byte, 1, 0);
        return result == 0 || (result < 0 && errno == ECONNRESET);
    }
    Status add_one(const Address& at) const {
        const Engine caller = impatient_engine();
        const RemoteRegion remote = need(need(caller.add_peer(at.pack())).unpack(region.key()));
        return caller.new_stream().atomic64(remote, 0, AtomicOp::add, 1).wait(soon());
    }

    std::uint64_t word = 0;
    Engine server = impatient_engine();
    Region region = need(server.register_memory(&word, sizeof word));
    Address address = Address::unpack(server.address());
};

TEST_F(Tcp, StrangersAreDroppedUnansweredAndKeepNobodyOut) {
    std::vector<os::Fd> strangers;
    for (std::size_t i = 0; i < 200; ++i) {
        const std::string_view text = i % 2 == 0 ? "G" : "GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n";
        ::send(strangers.emplace_back(call()).get(), text.data(), text.size(), MSG_NOSIGNAL);
    }
    EXPECT_TRUE(is(add_one(address), Fault::none));
    EXPECT_TRUE(std::ranges::all_of(strangers, is_dropped));
}

TEST_F(Tcp, AnotherEngineAtThatAddressIsNotTakenForThePeer) {
    tcp::Name name = tcp::Name::unpack(address.rails[0].endpoint);
    const os::SocketAddress right = name.addresses[0];
    name.addresses = {
        tcp::Name::unpack(Address::unpack(target.address()).rails[0].endpoint).addresses[0]};
    address.rails[0].endpoint = name.pack();
    EXPECT_TRUE(
        is(add_one(address), Fault::unreachable, name.addresses[0].text() + ": somebody else"));
    name.addresses.push_back(right);
    address.rails[0].endpoint = name.pack();
    EXPECT_TRUE(is(add_one(address), Fault::none));
}

TEST_F(Tcp, BothEndsOfAConnectionWithinAHostAreUnpaced) {
    const Engine caller = impatient_engine();
    const RemoteRegion remote = need(need(caller.add_peer(address.pack())).unpack(region.key()));
    ASSERT_TRUE(
        is(caller.new_stream().atomic64(remote, 0, AtomicOp::add, 1).wait(soon()), Fault::none));
    std::vector<std::string> algorithms;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
        const int socket = std::stoi(entry.path().filename());
        tcp_info info{};
        socklen_t info_size = sizeof info;
        std::array<char, 16> name{};
        socklen_t name_size = name.size();
        if (::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &info_size) == 0 &&
            info.tcpi_state == TCP_ESTABLISHED &&
            ::getsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, name.data(), &name_size) == 0)
            algorithms.emplace_back(name.data());
    }
    EXPECT_GE(algorithms.size(), 2U);
    EXPECT_EQ(algorithms, std::vector<std::string>(algorithms.size(), "reno"));
}

TEST_F(Tcp, ALackOfDescriptorsIsNamedAndPasses) {
    const OtherProcess other;
    const Engine caller = impatient_engine();
    const auto call_other = [&] {
        const RemoteRegion remote = need(need(caller.add_peer(other.address)).unpack(other.key));
        return caller.new_stream().atomic64(remote, 0, AtomicOp::add, 1).wait(soon());
    };
    rlimit usual{};
    ASSERT_EQ(::getrlimit(RLIMIT_NOFILE, &usual), 0);
    const rlimit none{0, usual.rlim_max};
    ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &none), 0);
    const Status status = call_other();
    ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &usual), 0);
    EXPECT_TRUE(is(status, Fault::unreachable, "raise `ulimit -n`"));
    EXPECT_TRUE(is(call_other(), Fault::none));
}

}  // namespace
}  // namespace farside
