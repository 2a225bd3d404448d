// The one-sided plugin on the emulated EFA, which reorders writes.

#include <algorithm>

#include "doubles/efa/control.hpp"
#include "ranks.hpp"

namespace harness {
namespace {

TEST(OneSidedOnEfa, SignalsKeepTheirOrderWhenANicIsCut) {
    for (const efa::Cut cut : {efa::Cut::errors, efa::Cut::silence}) {
        Ranks ranks({start_plugin(impatient()), start_plugin(impatient())});
        const efa::Controls usual = efa::controls();
        const efa::Counts before = efa::counts();
        ranks.check_signals(5, [&](std::size_t round) {
            if (round != 2) return;
            efa::Controls broken = usual;
            broken.cutting_transfer = 1;
            broken.transfers_cut = cut;
            efa::set(broken);
        });
        EXPECT_GT(efa::counts().overtaken, before.overtaken);
        EXPECT_EQ(std::ranges::count(efa::controls().nics, cut, &efa::Controls::Nic::cut), 1)
            << "a write met the cut";
        efa::set(usual);
    }
}

}  // namespace
}  // namespace harness
