// `farside check`. One engine with all rails tests each kind of memory, as a program would use it.
// Then an engine for each rail tests that lane, so that no other can stand in for it.

#include "farside/check/check.hpp"

#include <fmt/format.h>
#include <fnmatch.h>
#include <unistd.h>

#include "base/bytes.hpp"
#include "cxx/access.hpp"
#include "farside/check/findings.hpp"
#include "farside/check/ring.hpp"
#include "farside/check/trial.hpp"
#include "os/device_map.hpp"
#include "os/identity.hpp"
#include "os/limits.hpp"
#include "rma/routing/pairing.hpp"

namespace farside::check {
namespace {

// A row while it is being filled in.
struct Test {
    std::string name;     // by which the previous host asks for it
    std::string partner;  // the next host's name for its own. Empty if it only serves
    Row row;
    std::optional<Trial> trial = std::nullopt;

    bool is_under_way() const { return !partner.empty() && row.result == "ok"; }
};

std::string host_name(std::size_t place) {
    return fmt::format("host {} ({})", place, os::host_name());
}

double gigabits_of(const RailInfo& rail) { return rail.megabytes_per_second / 125.0; }

class Check {
  public:
    explicit Check(Ring& ring) : ring_(ring) {
        found_.host = host_name(ring.place());
        if (ring.takes_part()) attempt(nullptr, [&] { survey(); });
        test_memory();
        test_lanes();
    }
    const Findings& findings() const { return found_; }

  private:
    void survey();
    void test_memory();
    void judge_gpu(const Region& region, int gpu);
    void test_lanes();
    Settings with_only(const RailInfo& rail) const;
    void judge_speed(Row& row, bool is_rdma);
    void run(std::vector<Test>& tests, const std::function<void()>& then = {});
    void attempt(Test* test, const std::function<void()>& step);
    void fail(Row& row, const char* kind, const std::string& text) {
        row.result = kind;
        found_.problems.push_back({kind, fmt::format("{}: {}", row.name, text)});
    }
    bool has_rdma() const { return std::ranges::any_of(rails_, &RailInfo::pins); }

    Ring& ring_;
    Findings found_;
    Settings settings_;
    std::vector<RailInfo> rails_;
    Address ours_;
    Address theirs_;  // with no rails, if that host has failed
    Json their_links_;
};

// Whatever fails, this host must still come to every meeting.
void Check::attempt(Test* test, const std::function<void()>& step) {
    const Status status = detail::attempt([&] { return step(), true; }).status();
    if (status.ok()) return;
    const char* kind = status.fault == Fault::unreachable ? "no answer" : "error";
    if (status.message.find("raise that") != std::string::npos) kind = "lock limit";
    if (test != nullptr) {
        fail(test->row, kind, status.message);
    } else {
        found_.problems.push_back({kind, status.message});
    }
}

void Check::survey() {
    const std::size_t limit = os::pinned_memory_limit();
    found_.lock_limit = limit == SIZE_MAX ? "unlimited" : format_bytes(limit);
    settings_ = Settings::read(environ);
    settings_.network_only = true;
    const Rails rails = Rails::discover(settings_);
    found_.libfabric = rails.libfabric;
    if (!rails.failure.ok()) throw Error(rails.failure);
    if (rails.open.empty())
        throw Error("FARSIDE_TRANSPORT=shm leaves no network to test; unset it");
    for (const std::unique_ptr<Domain>& rail : rails.open) rails_.push_back(rail->info());
    if (!rails.shortfall.empty()) throw Error("{}", rails.shortfall);
}

void Check::test_memory() {
    std::optional<Engine> engine;
    if (!rails_.empty())
        attempt(nullptr, [&] { engine = detail::open_engine(settings_, found_.host); });
    rails_.clear();
    Json mine{{"host", found_.host}, {"links", Json::array()}};
    if (engine) {
        for (const std::unique_ptr<Domain>& rail : detail::Access::engine(*engine).rails()) {
            rails_.push_back(rail->info());
            mine["links"].push_back(gigabits_of(rail->info()));
        }
        ours_ = Address::unpack(engine->address());
        mine["address"] = as_json(engine->address());
    }
    const Json next = ring_.pass(mine);
    if (ring_.takes_part()) {
        found_.to = next["host"];
        their_links_ = next["links"];
    }
    if (next.contains("address"))
        attempt(nullptr, [&] { theirs_ = Address::unpack(bytes_in(next["address"])); });

    std::vector<Test> tests;
    const auto add = [&](const std::string& name, MemoryKind kind) {
        Test& test = tests.emplace_back(Test{name, name, {name, ""}});
        attempt(&test, [&] { test.trial.emplace(engine.value(), kind, ring_.place()); });
        if (!test.trial) return;
        test.row.path =
            detail::inside(test.trial->region()).key.rails.empty() ? "messages" : "RDMA";
        if (kind.source == MemoryKind::Source::gpu && has_rdma())
            judge_gpu(test.trial->region(), kind.gpu);
    };
    tests.reserve(2 + static_cast<std::size_t>(gpu::count_gpus()));
    if (engine) {
        add("host, from allocate()", {MemoryKind::Source::allocated});
        add("host, the program's own", {MemoryKind::Source::registered});
        for (int gpu = 0; gpu < gpu::count_gpus(); ++gpu)
            add(fmt::format("GPU {}", gpu), {MemoryKind::Source::gpu, gpu});
    }
    run(tests);
    for (const Test& test : tests) found_.memory.push_back(test.row);
}

// Its data is tested all the same, so what is wrong here does not change its row.
void Check::judge_gpu(const Region& region, int gpu) {
    const std::vector<Key::OnRail>& nics = detail::inside(region).key.rails;
    if (nics.empty()) {
        found_.problems.push_back(
            {"no GPUDirect",
             fmt::format(
                 "no NIC takes the memory of GPU {}, so it is copied through the host; load "
                 "the module nvidia-peermem or use NVIDIA's open driver, and use a "
                 "libfabric that was built with CUDA",
                 gpu)});
        return;
    }
    static const os::DeviceMap map;
    const auto is_far = [&](const Key::OnRail& nic) {
        const RailInfo& rail = rails_.at(nic.rail);
        return map.between(map.of_device(gpu::pci_address_of(gpu), ""),
                           map.of_device(rail.pci_address, rail.address.name)) ==
               os::Proximity::other_node;
    };
    if (!std::ranges::all_of(nics, is_far)) return;
    found_.problems.push_back(
        {"far NIC", fmt::format("GPU {} reaches its nearest NIC, {}, only across the link between "
                                "the CPUs; give the job a NIC beside it, and check FARSIDE_RAILS",
                                gpu, rails_.at(nics[0].rail).address.name)});
}

// It keeps the fabric that the user has chosen for that NIC.
Settings Check::with_only(const RailInfo& rail) const {
    Settings settings = settings_;
    settings.rails = {rail.address.name};
    for (const std::string& pattern : settings_.rails) {
        const std::size_t at = pattern.find('@');
        if (at != std::string::npos &&
            ::fnmatch(pattern.substr(0, at).c_str(), rail.address.name.c_str(), 0) == 0)
            settings.rails = {rail.address.name + pattern.substr(at)};
    }
    return settings;
}

void Check::test_lanes() {
    std::vector<Test> tests;
    tests.reserve(rails_.size());
    RailSet rdma;
    for (const RailInfo& rail : rails_) {
        rdma[tests.size()] = rail.pins;
        const std::string& name = rail.address.name;
        Test& test = tests.emplace_back(Test{name, "", {name, rail.address.family}});
        attempt(&test, [&] {
            test.trial.emplace(detail::open_engine(with_only(rail), found_.host), MemoryKind{},
                               ring_.place());
        });
    }
    // The lanes that a large transfer would take, if all were equally near.
    std::vector<rma::RatedPair> pairs;
    for (const rma::RailPair pair : rma::pair_rails(ours_, theirs_, rdma))
        pairs.push_back({pair, {}});
    for (const std::size_t chosen : rma::widest(pairs)) {
        const rma::RailPair pair = pairs[chosen].pair;
        Test& test = tests[pair.ours];
        if (!test.trial) continue;
        test.partner = theirs_.rails[pair.theirs].name;
        test.row.name += " -> " + test.partner;
        test.row.link =
            std::min(gigabits_of(rails_[pair.ours]), their_links_[pair.theirs].get<double>());
    }

    Row sum{"all at once", ""};
    std::vector<Trial*> working;
    run(tests, [&] {
        for (Test& test : tests) {
            if (!test.is_under_way()) continue;
            working.push_back(&test.trial.value());
            sum.link += test.row.link;
        }
        if (working.size() < 2) return;
        attempt(nullptr, [&] {
            sum.write = Trial::measure(working, Trial::Direction::write);
            sum.read = Trial::measure(working, Trial::Direction::read);
        });
    });
    for (Test& test : tests) {
        if (test.is_under_way()) judge_speed(test.row, has_rdma());
        if (!test.partner.empty() || !test.trial) {
            found_.lanes.push_back(test.row);
        } else if (has_rdma() && !theirs_.rails.empty()) {
            found_.notes.push_back({"idle NIC", fmt::format("{} has no partner of its own on {}, "
                                                            "and so was not tested",
                                                            test.name, found_.to)});
        }
    }
    if (sum.read == 0) return;
    if (std::ranges::count(found_.lanes, "slow", &Row::result) == 0) judge_speed(sum, has_rdma());
    found_.lanes.push_back(sum);
}

void Check::judge_speed(Row& row, bool is_rdma) {
    const double share = std::min(row.write, row.read) / row.link;
    if (share >= 0.5) return;
    const std::string text = fmt::format("it reaches {:.0f}% of the link's speed", 100 * share);
    if (is_rdma) {
        fail(row, "slow",
             text +
                 "; check the cable, the switch's port and the width of the "
                 "PCI slot, and that no other job uses the network");
        return;
    }
    found_.notes.push_back(
        {"slow", fmt::format("{}: {}; TCP may be held back by the CPU, so give the check more "
                             "cores, and compare with iperf3",
                             row.name, text)});
}

void Check::run(std::vector<Test>& tests, const std::function<void()>& then) {
    Json offers = Json::object();
    for (const Test& test : tests) {
        if (test.trial) offers[test.name] = test.trial->offer();
    }
    offers = ring_.pass(offers);
    const auto for_each = [&](const std::function<void(Test&, Trial&)>& step) {
        for (Test& test : tests) {
            if (test.is_under_way()) attempt(&test, [&] { step(test, test.trial.value()); });
        }
    };
    const auto spoil = [&](Test& test, const char* operation) {
        fail(test.row, "wrong data",
             fmt::format("a {} {} changed the bytes; do not use this path. Check the NIC, and the "
                         "settings of the IOMMU and of PCI access control (ACS), then report it",
                         operation, found_.to));
    };
    for_each([&](Test& test, Trial& trial) {
        if (offers.contains(test.partner)) {
            trial.connect(offers[test.partner], found_.to);
        } else {
            test.row.result = "no partner";
        }
    });
    ring_.take_turn([&] {
        for_each([&](Test& test, Trial& trial) {
            if (!trial.exchange(ring_.next())) spoil(test, "read from");
        });
    });
    // Before the measurements write it again.
    Json spoiled = Json::array();
    for (Test& test : tests) {
        attempt(&test, [&] {
            if (test.trial && test.trial->was_spoiled(ring_.previous()))
                spoiled.push_back(test.name);
        });
    }
    spoiled = ring_.pass(spoiled);
    for_each([&](Test& test, Trial& /*trial*/) {
        if (std::ranges::count(spoiled, Json(test.partner)) != 0) spoil(test, "write to");
    });
    ring_.take_turn([&] {
        for_each([&](Test& test, Trial& trial) {
            test.row.write = Trial::measure(std::array{&trial}, Trial::Direction::write);
            test.row.read = Trial::measure(std::array{&trial}, Trial::Direction::read);
        });
        if (then) then();
    });
}

}  // namespace

int run(bool json) {
    Ring ring;
    const std::vector<Json> hosts = ring.gather(to_json(Check(ring).findings()));
    const bool passed = hosts.empty() || print_report(hosts, json);
    std::fflush(stdout);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace farside::check
