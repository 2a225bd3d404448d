// Seeded mixtures of operations, against the same operations on plain arrays. Each PE works on its
// own part of the next two PEs' heap and globals.

#include <algorithm>
#include <array>
#include <cstdint>
#include <deque>
#include <random>

#include "spmd.hpp"

namespace {

using Word = std::uint64_t;
using Words = std::vector<Word>;
constexpr std::size_t part_words = 16384;

// Overlapping operations have no order, so it puts a fence between those and nowhere else. A fence
// does not order non-blocking gets, so what they read is not touched again before a quiet.
class Model {
  public:
    struct Part {
        int pe;
        Word* remote;
        Words expected = Words(part_words);
        std::vector<char> written = std::vector<char>(part_words);  // since the last fence
        std::vector<char> read = std::vector<char>(part_words);     // since the last quiet
    };

    Model(std::vector<Part> parts, unsigned seed) : parts_(std::move(parts)), random_(seed) {}

    void step() {
        Part& part = parts_[below(parts_.size())];
        // Mostly in one corner, so that many overlap.
        const std::size_t count = 1 + below(below(15) == 0 ? 9000 : 6);
        const std::size_t at = below(below(2) == 0 ? 200 : part_words - count);
        switch (below(8)) {
            case 0:
            case 1:
                shmem_put_nbi(&part.remote[at], write(part, at, count, 1), count, part.pe);
                break;
            case 2:
                shmem_iput(&part.remote[at / 2], write(part, at / 2, (count + 1) / 2, 2), 2, 1,
                           (count + 1) / 2, part.pe);
                break;
            case 3:
                get(part, at, count);
                break;
            case 4:
                put_with_signal(part, at, count);
                break;
            default:
                update(part, at);
        }
    }

    void expect_agreement() {
        shmem_quiet();
        for (const auto& [got, expected] : fetches_) ASSERT_TRUE(got == expected);
        for (const Part& part : parts_) {
            Words found(part_words);
            shmem_get(found.data(), part.remote, part_words, part.pe);
            expect_each(found, [&](std::size_t i) { return part.expected[i]; });
        }
    }

  private:
    std::size_t below(std::size_t end) { return random_() % end; }

    void claim(Part& part, std::size_t at, std::size_t count, bool fetches) {
        const auto range = [&](std::vector<char>& marks) {
            return std::span(marks).subspan(at, count);
        };
        const bool was_read = std::ranges::count(range(part.read), 1) != 0;
        const bool was_written = std::ranges::count(range(part.written), 1) != 0;
        if (was_read || was_written) {
            const bool quiet = was_read || fetches;
            quiet ? shmem_quiet() : shmem_fence();
            for (Part& each : parts_) {
                std::ranges::fill(each.written, 0);
                if (quiet) std::ranges::fill(each.read, 0);
            }
        }
        std::ranges::fill(range(fetches ? part.read : part.written), 1);
    }

    const Word* write(Part& part, std::size_t at, std::size_t count, std::size_t stride) {
        claim(part, at, ((count - 1) * stride) + 1, false);
        Words& data = sources_.emplace_back(count);
        for (std::size_t i = 0; i < count; ++i)
            part.expected[at + (i * stride)] = data[i] = random_();
        return data.data();
    }

    Word* expect_fetch(Part& part, std::size_t at, std::size_t count) {
        claim(part, at, count, true);
        const std::span now = std::span(part.expected).subspan(at, count);
        return fetches_.emplace_back(Words(count), Words(now.begin(), now.end())).first.data();
    }

    void get(Part& part, std::size_t at, std::size_t count) {
        shmem_get_nbi(expect_fetch(part, at, count), &part.remote[at], count, part.pe);
    }

    // The signal adds to the last word of its own data, so their order shows.
    void put_with_signal(Part& part, std::size_t at, std::size_t count) {
        const std::size_t last = at + count - 1;
        shmem_put_signal_nbi(&part.remote[at], write(part, at, count, 1), count, &part.remote[last],
                             1, SHMEM_SIGNAL_ADD, part.pe);
        ++part.expected[last];
    }

    void update(Part& part, std::size_t at) {
        const Word operand = random_();
        if (below(8) == 0) {
            shmem_atomic_fetch_add_nbi(expect_fetch(part, at, 1), &part.remote[at], operand,
                                       part.pe);
            part.expected[at] += operand;
        } else {
            claim(part, at, 1, false);
            shmem_atomic_xor(&part.remote[at], operand, part.pe);
            part.expected[at] ^= operand;
        }
    }

    std::vector<Part> parts_;
    std::mt19937_64 random_;
    std::deque<Words> sources_;
    std::deque<std::pair<Words, Words>> fetches_;
};

TEST(Model, RandomOperationsMatchIt) {
    static std::array<Word, 2 * part_words> globals{};
    const Symmetric<Word> heap(2 * part_words);
    std::vector<Model::Part> parts;
    for (int ahead = 1; ahead <= 2; ++ahead) {
        for (Word* const start : {heap.data(), globals.data()})
            parts.push_back({(me() + ahead) % pes(), start + (as_size(ahead - 1) * part_words)});
    }
    Model model(parts, static_cast<unsigned>(me()) + 1);
    for (int i = 0; i < 3000; ++i) model.step();
    model.expect_agreement();
}

}  // namespace
