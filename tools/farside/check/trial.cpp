#include "farside/check/trial.hpp"

#include <cstring>
#include <future>
#include <map>
#include <random>

#include "base/bytes.hpp"
#include "base/clock.hpp"
#include "cxx/access.hpp"

namespace farside::check {
namespace {

// A region has three blocks, and then a word that signals the arrival of the second.
constexpr std::size_t block = 2 * MiB;
constexpr std::size_t to_send = 0;
constexpr std::size_t written_here = block;
constexpr std::size_t read_to_here = 2 * block;
constexpr std::size_t signal = 3 * block;
constexpr std::size_t region_bytes = signal + sizeof(std::uint64_t);

const Blob& bytes_from(std::size_t place) {
    static std::map<std::size_t, Blob> made;
    Blob& bytes = made[place];
    if (!bytes.empty()) return bytes;
    std::vector<std::uint64_t> words(block / sizeof(std::uint64_t));
    std::ranges::generate(words, std::mt19937_64(place));
    const ByteView view = std::as_bytes(std::span(words));
    return bytes = {view.begin(), view.end()};
}

}  // namespace

Trial::Trial(Engine engine, MemoryKind kind, std::size_t place)
    : engine_(std::move(engine)),
      kind_(kind),
      region_(make_region()),
      stream_(engine_.new_stream(region_)) {
    Blob first = bytes_from(place);
    first.resize(region_bytes);
    copy(region_.data(), first.data(), first.size());
}

Region Trial::make_region() {
    if (kind_.source == MemoryKind::Source::allocated)
        return engine_.allocate(region_bytes).value();
    if (kind_.source == MemoryKind::Source::registered) {
        own_memory_.resize(region_bytes);
        return engine_.register_memory(own_memory_.data(), region_bytes).value();
    }
    gpu_memory_ = gpu::Gpu(kind_.gpu).allocate(region_bytes);
    const RegionOptions options{.type = MemoryType::cuda, .device = kind_.gpu};
    return engine_.register_memory(gpu_memory_.get(), region_bytes, options).value();
}

void Trial::copy(void* to, const void* from, std::size_t bytes) const {
    if (!gpu_memory_) {
        std::memcpy(to, from, bytes);
        return;
    }
    const gpu::Gpu gpu(kind_.gpu);
    const gpu::Gpu::Current current(gpu);
    const gpu::CopyQueue queue(gpu);
    queue.copy(to, from, bytes);
    queue.finish();
}

Blob Trial::contents(std::size_t offset, std::size_t bytes) const {
    Blob copied(bytes);
    copy(copied.data(), region_.data() + offset, bytes);
    return copied;
}

Json Trial::offer() const {
    return {{"address", as_json(engine_.address())}, {"key", as_json(region_.key())}};
}

void Trial::connect(const Json& offer, const std::string& host) {
    const Peer peer = detail::add_peer(engine_, bytes_in(offer["address"]), host);
    far_ = peer.unpack(bytes_in(offer["key"])).value();
    stream_.get(*far_, to_send, region_.data() + read_to_here, 1);
}

const RemoteRegion& Trial::partner() const {
    if (!far_) throw Error("it has not connected");
    return *far_;
}

// The engine gives up on a silent peer by itself.
void Trial::flush() const {
    if (const Status status = stream_.flush(Deadline::max()); !status.ok()) throw Failure(status);
}

bool Trial::exchange(std::size_t next_place) {
    flush();
    const RemoteRegion& far = partner();
    std::byte* const here = region_.data();
    // Each size may take another protocol.
    std::size_t at = 0;
    for (std::size_t bytes = 1; bytes < block / 4; at += std::exchange(bytes, 3 * bytes)) {
        stream_.put(far, written_here + at, here + to_send + at, bytes);
        stream_.get(far, to_send + at, here + read_to_here + at, bytes);
    }
    stream_.get(far, to_send + at, here + read_to_here + at, block - at);
    stream_.fence();
    stream_.put_signal(far, written_here + at, here + to_send + at, block - at, far, signal,
                       AtomicOp::store, 1);
    flush();
    return contents(read_to_here, block) == bytes_from(next_place);
}

bool Trial::was_spoiled(std::size_t previous_place) const {
    const std::uint64_t one = 1;
    return !std::ranges::equal(contents(signal, sizeof one), std::as_bytes(std::span(&one, 1))) ||
           contents(written_here, block) != bytes_from(previous_place);
}

double Trial::measure_until(Deadline end, Direction direction) const {
    const RemoteRegion& far = partner();
    const Deadline start = Clock::now();
    std::size_t blocks = 0;
    for (std::size_t batch = 1;;) {
        const Deadline batch_start = Clock::now();
        for (std::size_t i = 0; i < batch; ++i, ++blocks) {
            if (direction == Direction::write) {
                stream_.put(far, written_here, region_.data() + to_send, block);
            } else {
                stream_.get(far, to_send, region_.data() + read_to_here, block);
            }
        }
        flush();
        const Deadline now = Clock::now();
        if (now >= end)
            return static_cast<double>(8 * blocks * block) / in_seconds(now - start) / 1e9;
        if (now - batch_start < 10ms) batch *= 2;
    }
}

double Trial::measure(std::span<Trial* const> trials, Direction direction) {
    const Deadline end = Clock::now() + 200ms;
    std::vector<std::future<double>> rates;
    for (const Trial* trial : trials)
        rates.push_back(
            std::async(std::launch::async, &Trial::measure_until, trial, end, direction));
    double sum = 0;
    for (std::future<double>& rate : rates) sum += rate.get();
    return sum;
}

}  // namespace farside::check
