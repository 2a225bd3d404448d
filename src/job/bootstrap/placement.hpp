#pragma once

#include <algorithm>
#include <span>

#include "base/codec.hpp"

namespace farside::job {

// Says which PEs share a host, in few bytes. Each PE has a gap, which is how far back the last PE
// on its host is, or 0. These are written as runs of equal gaps.
struct Placement {
    // `neighbours` is sorted, and has `pe`.
    static Blob of(int pe, std::span<const int> neighbours) {
        const auto me = std::ranges::find(neighbours, pe);
        const Run run{1, me == neighbours.begin() ? 0 : pe - *std::prev(me)};
        Blob bytes;
        Encoder{bytes}(run);
        return bytes;
    }

    static void append(Blob& earlier, ByteView later) {
        Run last = run_at(ByteView(earlier).last(sizeof(Run)));
        if (const Run first = run_at(later); first.gap == last.gap) {
            last.pes += first.pes;
            earlier.erase(earlier.end() - sizeof(Run), earlier.end());
            Encoder{earlier}(last);
            later = later.subspan(sizeof(Run));
        }
        earlier.insert(earlier.end(), later.begin(), later.end());
    }

    // Gives each PE the lowest on its host.
    static void read(ByteView bytes, std::span<int> hosts) {
        for (std::size_t pe = 0; !bytes.empty(); bytes = bytes.subspan(sizeof(Run))) {
            const Run run = run_at(bytes);
            const auto gap = static_cast<std::size_t>(run.gap);
            for (int i = 0; i < run.pes && pe < hosts.size() && gap <= pe; ++i, ++pe)
                hosts[pe] = gap == 0 ? static_cast<int>(pe) : hosts[pe - gap];
        }
    }

  private:
    struct Run {
        int pes = 0;
        int gap = 0;
        static void fields(auto& self, auto& codec) { codec(self.pes, self.gap); }
    };
    static Run run_at(ByteView bytes) {
        Run run;
        Decoder{bytes, "placement of the PEs"}(run);
        return run;
    }
};

}  // namespace farside::job
