#pragma once

#include <string>
#include <string_view>

#include "job/races/access.hpp"

// The words of a report.
namespace farside::job::races {

// Where an access was made. `routine` is empty for the program's own.
struct SiteText {
    std::string routine;
    std::string line;

    static void fields(auto& self, auto& codec) { codec(self.routine, self.line); }
};

// "PE 0: shmem_int_put at heat.c:42 writes it".
std::string describe(const Access& access, const SiteText& site);

// What would order two accesses that race.
std::string_view advise(const Access& earlier, const Access& later);

}  // namespace farside::job::races
