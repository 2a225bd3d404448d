#include "rma/routing/pairing.hpp"

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "os/device_map.hpp"
#include "transport/ofi/key_pool.hpp"

namespace farside::rma {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using enum Affinity;

Blob ipv4(const char* text) {
    Blob bytes(4);
    inet_pton(AF_INET, text, bytes.data());
    return bytes;
}

Address host(std::uint64_t machine, std::initializer_list<const char*> interfaces) {
    Address address{machine, {machine, 1}, {{"shm", "shm", {}, {}, 0}}};
    for (const char* ip : interfaces) address.rails.push_back({"tcp", ip, {}, {ipv4(ip), 24}, 0});
    return address;
}

// A host's own addresses lead to themselves, and all others go out through its last interface.
std::vector<RailPair> pairs_between(const Address& ours, const Address& theirs,
                                    const RailSet& rdma = {}) {
    return pair_rails(ours, theirs, rdma, [&](const os::IpAddress& to) {
        const bool own = std::ranges::count(ours.rails, to, &RailAddress::ip) != 0;
        return own ? to.bytes : ours.rails.back().ip.bytes;
    });
}

TEST(Pairing, OtherHostsAreNeverReachedByLoopbackOrDocker) {
    const Address ours = host(1, {"127.0.0.1", "172.17.0.1", "10.1.0.1", "192.168.1.1"});
    EXPECT_THAT(pairs_between(ours, host(2, {"127.0.0.1", "172.17.0.1", "10.1.0.2"})),
                ElementsAre(RailPair{3, 3, same_network}, RailPair{4, 3, routed}));
    EXPECT_THAT(pairs_between(ours, host(2, {"127.0.0.1", "172.17.0.1"})), IsEmpty());
}

TEST(Pairing, OnOneHostSharedMemoryComesFirstAndLoopbackNext) {
    const Address both = host(1, {"127.0.0.1", "10.1.0.1"});
    EXPECT_THAT(
        pairs_between(both, both),
        ElementsAre(RailPair{0, 0, shared_memory}, RailPair{1, 1, loopback}, RailPair{2, 1, routed},
                    RailPair{1, 2, routed}, RailPair{2, 2, same_network}));
}

TEST(Pairing, RdmaNicsWithASubnetEachGetTheLanesOfTheirRails) {
    const std::vector<RailPair> pairs = pairs_between(
        host(1, {"10.1.1.1", "10.1.2.1"}), host(2, {"10.2.1.1", "10.2.2.1"}), RailSet("110"));
    std::vector<RatedPair> rated;
    rated.reserve(pairs.size());
    for (const RailPair pair : pairs) rated.push_back({pair, {2000, 12'000}});
    std::vector<RailPair> chosen;
    for (const std::size_t index : widest(rated)) chosen.push_back(pairs[index]);
    EXPECT_THAT(chosen, ElementsAre(RailPair{1, 1, routed}, RailPair{2, 2, routed}));
}

TEST(Pairing, FamiliesDoNotMix) {
    const Address efa{1, {1, 1}, {{"efa", "a", {}, {}, 0}}};
    EXPECT_THAT(pair_rails(efa, {2, {2, 1}, {{"efa/efa-direct", "a", {}, {}, 0}}}), IsEmpty());
    EXPECT_THAT(pair_rails(efa, {2, {2, 1}, efa.rails}), ElementsAre(RailPair{0, 0, same_network}));
}

TEST(Pairing, AtomicsTakeTheQuickestLaneAndTransfersAllThatAreNear) {
    const std::vector<RatedPair> pairs{
        {{0, 0, same_network}, {1000, 3000}},   {{1, 2, same_network}, {2000, 12'000}},
        {{1, 1, same_network}, {2000, 12'000}}, {{2, 2, same_network}, {2000, 11'000}},
        {{3, 3, routed}, {10, 50'000}},         {{4, 4, same_network}, {2500, 6000}}};
    EXPECT_EQ(quickest(pairs), 0);
    EXPECT_THAT(widest(pairs), ElementsAre(2, 3, 0));
    EXPECT_EQ(quickest({}), std::nullopt);
}

TEST(DeviceMap, KnowsWhatLiesBetweenDevices) {
    setenv("HWLOC_XMLFILE", SOURCE_DIR "/tests/doubles/strict/topology.xml", 1);
    const os::DeviceMap map;
    unsetenv("HWLOC_XMLFILE");
    const auto from_gpu_to = [&](const char* pci_address, const char* name) {
        return map.between(map.of_device("0000:14:00.0", ""), map.of_device(pci_address, name));
    };
    EXPECT_EQ(from_gpu_to("0000:13:00.0", ""), os::Proximity::same_switch);
    EXPECT_EQ(from_gpu_to("", "eth7"), os::Proximity::same_host_bridge);
    EXPECT_EQ(from_gpu_to("0000:23:00.0", ""), os::Proximity::other_node);
    EXPECT_EQ(from_gpu_to("", "unknown"), os::Proximity::same_node);
}

TEST(KeyPool, GivesEveryKeyOnceAndThenSaysSo) {
    ofi::KeyPool pool(1);
    std::set<std::uint64_t> keys;
    for (int i = 0; i < 256; ++i) keys.insert(pool.take());
    EXPECT_EQ(keys.size(), 256);
    EXPECT_EQ(*keys.rbegin(), 255);
    EXPECT_THAT([&] { pool.take(); },
                testing::ThrowsMessage<Error>(testing::HasSubstr("256 keys")));
    pool.give_back(77);
    EXPECT_EQ(pool.take(), 77);
}

}  // namespace
}  // namespace farside::rma
