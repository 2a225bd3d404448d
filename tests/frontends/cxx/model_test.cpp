// Random mixtures of operations, against the same operations on a plain array.

#include <cstring>
#include <deque>

#include "pair.hpp"

namespace farside {
namespace {

// Overlapping operations have no order, so it puts a fence between those and nowhere else.
class Model {
  public:
    static constexpr std::size_t bytes = 128 << 10;

    Model(const Stream& stream, const RemoteRegion& remote, unsigned seed)
        : stream_(stream), remote_(remote), random_(seed) {}

    void step() {
        const std::size_t size = 1 + below(below(12) == 0 ? 20'000 : 64);
        const std::size_t choice = below(10);
        if (choice < 3) {
            put(size);
        } else if (choice < 6) {
            get(size);
        } else if (choice < 9) {
            update();
        } else {
            put_with_signal(size);
        }
    }

    void expect_agreement(const Region& region) {
        ASSERT_TRUE(flushes(stream_));
        EXPECT_TRUE(same(contents(region), memory_));
        for (const auto& [got, expected] : fetches_) ASSERT_TRUE(same(got, expected));
    }

  private:
    std::size_t below(std::size_t end) { return random_() % end; }

    std::span<std::byte> claim(std::size_t offset, std::size_t size) {
        const std::span touched = std::span(touched_).subspan(offset, size);
        if (std::ranges::count(touched, 1) != 0) {
            stream_.fence();
            std::ranges::fill(touched_, 0);
        }
        std::ranges::fill(touched, 1);
        return std::span(memory_).subspan(offset, size);
    }

    std::byte* expect_fetch(std::span<std::byte> of) {
        return fetches_.emplace_back(Blob(of.size()), Blob(of.begin(), of.end())).first.data();
    }

    void put(std::size_t size) {
        const std::size_t offset = below(bytes - size);
        const Blob& data = sources_.emplace_back(noise(size, random_()));
        std::ranges::copy(data, claim(offset, size).begin());
        stream_.put(remote_, offset, data.data(), size);
    }

    void get(std::size_t size) {
        const std::size_t offset = below(bytes - size);
        stream_.get(remote_, offset, expect_fetch(claim(offset, size)), size);
    }

    void update() {
        const std::size_t offset = below(bytes / 8) * 8;
        const std::span word = claim(offset, 8);
        auto* const old =
            below(2) == 0 ? reinterpret_cast<std::uint64_t*>(expect_fetch(word)) : nullptr;
        std::uint64_t value = 0;
        std::memcpy(&value, word.data(), sizeof value);
        const std::uint64_t operand = random_();
        const bool adds = below(2) == 0;
        stream_.atomic64(remote_, offset, adds ? AtomicOp::add : AtomicOp::compare_swap, operand,
                         old, value);
        value = adds ? value + operand : operand;
        std::memcpy(word.data(), &value, sizeof value);
    }

    // The signal overwrites the first word of its own data, so their order shows.
    void put_with_signal(std::size_t size) {
        size += 8;
        const std::size_t offset = below((bytes - size) / 8) * 8;
        const Blob& data = sources_.emplace_back(noise(size, random_()));
        const std::span range = claim(offset, size);
        std::ranges::copy(data, range.begin());
        std::ranges::fill(range.first(8), std::byte{0xff});
        stream_.put_signal(remote_, offset, data.data(), size, remote_, offset, AtomicOp::store,
                           UINT64_MAX);
    }

    const Stream& stream_;
    const RemoteRegion& remote_;
    std::mt19937_64 random_;
    Blob memory_ = Blob(bytes);
    std::vector<char> touched_ = std::vector<char>(bytes);  // since the last fence
    std::deque<Blob> sources_;
    std::deque<std::pair<Blob, Blob>> fetches_;
};

TEST_P(Contract, RandomOperationsMatchAModel) {
    for (unsigned seed = 1; seed <= 2; ++seed) {
        SCOPED_TRACE(seed);
        const Region region = make_region(Model::bytes);
        const RemoteRegion remote = reach(region);
        Model model(stream, remote, seed);
        for (int i = 0; i < 1500; ++i) model.step();
        model.expect_agreement(region);
    }
}

}  // namespace
}  // namespace farside
