#include "launcher/line_merger.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <array>
#include <sstream>

namespace farside::launcher {
namespace {

struct Merging {
    std::string shown;
    LineMerger merger{[this](std::string_view text) { shown += text; }};
    Clock::time_point now;
    std::size_t prompter = merger.add_stream(true);
    std::size_t other = merger.add_stream(false);

    void say(std::size_t stream, std::string_view text) {
        merger.append(stream, text, now);
        merger.flush(now);
    }
    void wait(Clock::duration time) { merger.flush(now += time); }
    void close(std::size_t stream) {
        merger.close(stream);
        merger.flush(now);
    }
};

TEST(LineMerger, KeepsEveryLineWholeAndInOrder) {
    EXPECT_TRUE(rc::check([] {
        Merging m;
        std::array<std::string, 2> written;
        for (int step = 0; step < 80; ++step) {
            const std::size_t stream = *rc::gen::element(m.prompter, m.other);
            const char letter = "ab"[stream];
            const std::string piece =
                letter + *rc::gen::container<std::string>(rc::gen::element(letter, '\n')) + letter;
            written.at(stream) += piece;
            m.say(stream, piece.substr(0, piece.size() / 2));
            m.wait(LineMerger::prompt_delay * *rc::gen::element(0, 1));
            m.say(stream, piece.substr(piece.size() / 2));
        }
        m.close(m.prompter);
        m.close(m.other);

        const auto lines_with = [](char letter, const std::string& text) {
            std::vector<std::string> found;
            std::istringstream lines(text);
            for (std::string line; std::getline(lines, line);) {
                if (line.find(letter) != std::string::npos) found.push_back(line);
            }
            return found;
        };
        RC_ASSERT(lines_with('a', m.shown) == lines_with('a', written[0]));
        RC_ASSERT(lines_with('b', m.shown) == lines_with('b', written[1]));
    }));
}

TEST(LineMerger, ShowsAPromptAndMakesOthersWaitForItsEnd) {
    Merging m;
    m.say(m.prompter, "size? ");
    EXPECT_EQ(m.shown, "");
    m.wait(LineMerger::prompt_delay);
    m.say(m.other, "ready\n");
    EXPECT_EQ(m.shown, "size? ");
    m.say(m.prompter, "thanks\n");
    EXPECT_EQ(m.shown, "size? thanks\nready\n");
}

TEST(LineMerger, DoesNotMakeThemWaitForEver) {
    Merging m;
    m.say(m.prompter, "...");
    m.wait(LineMerger::prompt_delay);
    m.say(m.other, "ready\n");
    m.wait(LineMerger::patience);
    EXPECT_EQ(m.shown, "...\nready\n");
}

TEST(LineMerger, PassesALoneStreamUnchangedInBoundedMemory) {
    Merging m;
    const std::string endless(LineMerger::most_held, '\0');
    m.say(m.other, endless);
    EXPECT_EQ(m.shown.size(), endless.size());
    m.say(m.other, "end");
    m.close(m.other);
    m.close(m.prompter);
    EXPECT_TRUE(m.shown == endless + "end");
}

}  // namespace
}  // namespace farside::launcher
