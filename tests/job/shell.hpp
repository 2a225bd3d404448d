#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <ostream>
#include <string>
#include <vector>

struct Outcome {
    int status = -1;
    std::string out;
    std::string err;

    bool operator==(const Outcome&) const = default;
    friend std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
        return stream << "status " << outcome.status << "\nout: " << outcome.out
                      << "\nerr: " << outcome.err;
    }
};

// Runs a bash script in an empty folder, with our commands and `scenarios` on its PATH. A script
// that hangs is killed.
Outcome shell(const std::string& script);

// The same, outside the hosts `a` and `b` of scripts/two-hosts.
Outcome with_two_hosts(const std::string& script);

std::vector<std::string> lines_of(const std::string& text);

// Expects that status, and a single line on standard error that matches the regular expression.
void expect_one_message(const Outcome& outcome, int status, const std::string& pattern);

// Goes before a command that needs the heap as it is without AddressSanitizer, in every build.
inline const std::string with_plain_heap = "ASAN_OPTIONS=allow_user_poisoning=0 ";

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool sanitized = true;
#else
inline constexpr bool sanitized = false;
#endif
