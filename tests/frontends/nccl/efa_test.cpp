// The one-sided plugin on the emulated EFA, which reorders writes.

#include "doubles/efa/control.hpp"
#include "ranks.hpp"

namespace harness {
namespace {

TEST(OneSidedOnEfa, SignalsKeepTheirOrderWhenANicIsCut) {
    for (const efa::Cut cut : {efa::Cut::errors, efa::Cut::silence}) {
        Ranks ranks({start_plugin(impatient()), start_plugin(impatient())});
        const efa::Controls usual = efa::controls();
        const efa::Counts before = efa::counts();
        std::size_t nic = 0;
        std::size_t posted_at_cut = 0;
        ranks.check_signals(5, [&](std::size_t round) {
            if (round != 2) return;
            const efa::Counts now = efa::counts();
            while (now.transfers.at(nic) == before.transfers.at(nic)) ++nic;
            posted_at_cut = now.transfers.at(nic);
            efa::Controls broken = usual;
            broken.nics.at(nic).cut = cut;
            efa::set(broken);
        });
        EXPECT_GT(efa::counts().overtaken, before.overtaken);
        EXPECT_GT(efa::counts().transfers.at(nic), posted_at_cut) << "some writes met the cut";
        efa::set(usual);
    }
}

}  // namespace
}  // namespace harness
