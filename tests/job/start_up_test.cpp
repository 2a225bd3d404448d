// What PEs learn of each other through a launcher, and how little each reads for it.

#include <gtest/gtest.h>

#include <barrier>
#include <deque>
#include <map>
#include <mutex>
#include <random>
#include <thread>

#include "job/bootstrap/placement.hpp"
#include "job/bootstrap/process_manager.hpp"

namespace farside::job {
namespace {

struct Launcher {
    explicit Launcher(int count) : pes(count), fence(count) {}

    int pes;
    std::barrier<> fence;
    std::mutex mutex;
    std::map<std::pair<int, int>, Blob> postings;
};

class ThreadAsPe final : public ProcessManager {
  public:
    ThreadAsPe(Launcher& launcher, int pe) : launcher_(launcher), pe_(pe) {}

    int pe() const override { return pe_; }
    int pes() const override { return launcher_.pes; }
    std::vector<int> pes_on_node() override { return all_pes(); }
    Blob get(int pe, int posting) override {
        ++reads;
        const std::scoped_lock lock(launcher_.mutex);
        return launcher_.postings.at({pe, posting});
    }
    bool answers_later() const override { return true; }
    void abort(int /*status*/) noexcept override {}
    void leave() noexcept override {}

    int reads = 0;

  private:
    void put(int posting, ByteView mine) override {
        const std::scoped_lock lock(launcher_.mutex);
        launcher_.postings[{pe_, posting}].assign(mine.begin(), mine.end());
    }
    void fence() override { launcher_.fence.arrive_and_wait(); }

    Launcher& launcher_;
    int pe_;
};

// Returns the size of what a host must read. `nodes` has each PE's.
std::size_t expect_all_to_learn(const std::vector<int>& nodes) {
    Launcher launcher{static_cast<int>(nodes.size())};
    std::map<int, std::vector<int>> neighbours;
    for (int pe = 0; const int node : nodes) neighbours[node].push_back(pe++);
    Blob placement;
    {
        std::deque<std::jthread> threads;
        for (int pe = 0; const int node : nodes) {
            threads.emplace_back([&, node, me = pe++] {
                ThreadAsPe manager(launcher, me);
                const int posting =
                    manager.reduce(Placement::of(me, neighbours.at(node)), Placement::append);
                EXPECT_LT(manager.reads, 64);
                if (me == launcher.pes - 1) placement = manager.get(0, posting);
            });
        }
    }
    std::vector<int> hosts(nodes.size(), -1);
    Placement::read(placement, hosts);
    for (std::size_t pe = 0; pe < nodes.size(); ++pe)
        EXPECT_EQ(hosts[pe], neighbours[nodes[pe]][0]) << pe;
    return placement.size();
}

std::vector<int> placed(int count, const std::function<int(int pe)>& node_of) {
    std::vector<int> nodes(static_cast<std::size_t>(count));
    for (int pe = 0; int& node : nodes) node = node_of(pe++);
    return nodes;
}

TEST(StartUp, AnyPlacementIsLearnt) {
    std::minstd_rand random(1);  // NOLINT(*-msc*): so that it repeats
    for (const int count : {1, 2, 32, 33, 100})
        expect_all_to_learn(
            placed(count, [&](int /*pe*/) { return static_cast<int>(random() % 7); }));
}

TEST(StartUp, UsualPlacementsTakeAFewBytesForEachHost) {
    EXPECT_LE(expect_all_to_learn(placed(1030, [](int pe) { return pe / 128; })), 9 * 16);
    EXPECT_LE(expect_all_to_learn(placed(100, [](int pe) { return pe % 9; })), 16);
}

}  // namespace
}  // namespace farside::job
