#include "job/bootstrap/process_manager.hpp"

#include <algorithm>
#include <cstdint>
#include <numeric>

namespace farside::job {

int ProcessManager::post(ByteView mine) {
    if (!mine.empty()) put(postings_, mine);
    fence();
    return postings_++;
}

int ProcessManager::reduce(Blob mine, const Merge& merge) {
    constexpr std::int64_t radix = 32;
    for (std::int64_t stride = 1;; stride *= radix) {
        const int posting = post(pe() % stride == 0 ? mine : ByteView());
        if (stride >= pes()) return posting;
        if (pe() % (stride * radix) != 0) continue;
        const std::int64_t end = std::min<std::int64_t>(pes(), pe() + (stride * radix));
        for (std::int64_t child = pe() + stride; child < end; child += stride)
            merge(mine, get(static_cast<int>(child), posting));
    }
}

std::vector<int> ProcessManager::all_pes() const {
    std::vector<int> all(static_cast<std::size_t>(pes()));
    std::iota(all.begin(), all.end(), 0);
    return all;
}

}  // namespace farside::job
