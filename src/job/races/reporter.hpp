#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "job/races/advice.hpp"
#include "job/races/messenger.hpp"

namespace farside::job::races {

// A place in the program. `routine` is a literal, which is empty for a load or store.
struct Site {
    const char* routine = nullptr;
    const void* caller = nullptr;  // a return address
    auto operator<=>(const Site&) const = default;
};

// Turns races into reports. The PE that finds one asks the other PEs for their source lines, and
// PE 0 prints each pair of lines once. Any thread may use it.
class Reporter {
  public:
    using LineOf = std::string (*)(const void* caller);
    Reporter(int pe, int pes, Messenger& messenger, LineOf line_of)
        : pe_(pe), pes_(pes), messenger_(messenger), line_of_(line_of) {}

    // The number by which accesses name it.
    std::uint32_t number_of(Site site);
    void on_allocated(os::Bytes block, Site site);
    void on_freed(const void* block);

    // It does not wait, so it may be called under a lock.
    void on_race(const Access& earlier, const Access& later, std::uintptr_t address);
    // For the topics `site`, `report` and `drain`.
    void handle(const Messenger::Message& message);

    // Waits until what that PE has found has reached PE 0. For PE 0, it returns the number of
    // races that have been reported.
    std::uint64_t drain(int pe);
    // The same for all PEs.
    std::uint64_t drain_all();

  private:
    struct Block {
        os::Bytes bytes;
        Site site;
    };
    using SiteName = std::pair<int, std::uint32_t>;  // a PE, and its number for the site

    void report(const Access& earlier, const Access& later, std::uintptr_t address,
                const std::optional<Block>& block);
    const SiteText& text_of(const Access& access);
    std::string name_memory(std::uintptr_t address, const std::optional<Block>& block) const;

    int pe_;
    int pes_;
    Messenger& messenger_;
    LineOf line_of_;

    std::mutex mutex_;
    std::vector<Site> sites_;
    std::map<Site, std::uint32_t> site_numbers_;
    std::map<std::uintptr_t, Block> blocks_;
    std::set<std::tuple<SiteName, SiteName, bool>> found_;

    // Only the reporting thread uses these.
    std::map<SiteName, SiteText> texts_;
    std::set<std::string> sent_;
    std::set<std::string> printed_;
    std::uint64_t races_ = 0;
    TaskThread reporting_;
};

}  // namespace farside::job::races
