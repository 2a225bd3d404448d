// What bench/efa runs on the emulated device. Both engines are in this process.
//
//   pages  one worker posts and reaps pages, in turns with a bare loop of libfabric's calls
//   gpus   each GPU writes to its like
//   idle   what a connected engine costs while it does nothing

#include <fmt/format.h>
#include <rdma/fi_rma.h>
#include <unistd.h>

#include <algorithm>
#include <farside/farside.hpp>
#include <list>
#include <map>
#include <random>
#include <thread>

#include "base/bytes.hpp"
#include "base/clock.hpp"
#include "doubles/cuda/driver.hpp"
#include "doubles/efa/control.hpp"
#include "gpu/cuda.hpp"
#include "transport/ofi/address_vector.hpp"
#include "transport/ofi/port.hpp"
#include "transport/rails.hpp"

namespace farside {
namespace {

constexpr std::size_t page = 32 * KiB;

void finish(const Completion& completion) {
    if (const Status status = completion.wait(Clock::now() + 60s); !status.ok())
        throw Failure(status);
}

template <typename Step>
double seconds_for(Step step) {
    const Deadline start = Clock::now();
    step();
    return in_seconds(Clock::now() - start);
}

std::vector<std::int64_t> shuffled(std::size_t count, unsigned seed) {
    std::vector<std::int64_t> indices(count);
    std::iota(indices.begin(), indices.end(), 0);
    std::ranges::shuffle(indices, std::mt19937(seed));
    return indices;
}

// The pages of one GPU on each of two engines, and a list that moves them all.
class Cache {
  public:
    Cache(const Engine& near, const Engine& far, const Peer& peer, int gpu, std::size_t pages)
        : from(shuffled(pages, 1)),
          to(shuffled(pages, 2)),
          source_(gpu::Gpu(gpu).allocate(pages * page)),
          sink_(gpu::Gpu(gpu).allocate(pages * page)),
          ours_(expose(near, source_, gpu)),
          theirs_(expose(far, sink_, gpu)),
          local_(LocalPages::of(std::array{Pool<Region>{ours_, page}}).value()),
          remote_(RemotePages::of(
                      std::array{Pool<RemoteRegion>{peer.unpack(theirs_.key()).value(), page}})
                      .value()),
          stream_(near.new_stream(ours_)) {
        std::memset(sink_.get(), 0, pages * page);
        std::ranges::generate(
            std::span(reinterpret_cast<unsigned*>(source_.get()), pages * page / sizeof(unsigned)),
            std::minstd_rand(static_cast<unsigned>(gpu) + 1));
    }

    Completion put() const { return stream_.put(remote_, to, local_, from); }
    bool has_arrived() const {
        return std::ranges::equal(from, to, [&](std::int64_t source, std::int64_t sink) {
            return std::memcmp(source_.get() + (source * std::int64_t{page}),
                               sink_.get() + (sink * std::int64_t{page}), page) == 0;
        });
    }

    const std::vector<std::int64_t> from;
    const std::vector<std::int64_t> to;

  private:
    Region expose(const Engine& engine, const gpu::Memory& memory, int gpu) const {
        return engine
            .register_memory(memory.get(), from.size() * page,
                             {.type = MemoryType::cuda, .device = gpu})
            .value();
    }

    gpu::Memory source_;
    gpu::Memory sink_;
    Region ours_;
    Region theirs_;
    LocalPages local_;
    RemotePages remote_;
    Stream stream_;
};

// One NIC that writes to itself. Farside only opens it.
class BareNic {
  public:
    BareNic(Domain& rail, os::Bytes memory)
        : domain_(dynamic_cast<ofi::FabricDomain&>(rail)),
          addresses_(domain_),
          target_(domain_, addresses_.get(), true),
          port_(domain_, addresses_.get(), false),
          start_(memory.data()),
          memory_(domain_.register_memory(memory, {}, true)),
          destination_(addresses_.resolve(target_.name(), target_.name())) {
        addresses_.resolve(port_.name(), port_.name());
        for (fi_context2& context : contexts_) free_.push_back(&context);
    }

    // Returns how many it has posted.
    std::size_t post(PageIndices to, PageIndices from) {
        const std::size_t count = std::min({to.size(), free_.size(), std::size_t{32}});
        for (std::size_t i = 0; i < count; ++i) {
            iovec local{start_ + (from[i] * std::int64_t{page}), page};
            const fi_rma_iov remote{memory_->base + (static_cast<std::size_t>(to[i]) * page), page,
                                    memory_->key};
            const fi_msg_rma write{&local, &memory_->descriptor, 1, destination_, &remote,
                                   1,      free_.back(),         0};
            const ssize_t error =
                fi_writemsg(port_.ep(), &write,
                            FI_COMPLETION | FI_DELIVERY_COMPLETE | (i + 1 == count ? 0 : FI_MORE));
            // The `efa` fabric first greets the target.
            if (error == -FI_EAGAIN) return fi_cq_read(target_.cq(), nullptr, 0), i;
            if (error != 0) throw Error("a write was refused");
            free_.pop_back();
        }
        return count;
    }
    std::size_t reap() {
        std::array<fi_cq_data_entry, 64> entries;  // NOLINT(*-member-init)
        const ssize_t count = fi_cq_read(port_.cq(), entries.data(), entries.size());
        if (count == -FI_EAGAIN) return 0;
        if (count < 0) throw Error("a write has failed");
        for (const fi_cq_data_entry& entry : std::span(entries.begin(), entries.begin() + count))
            free_.push_back(entry.op_context);
        return static_cast<std::size_t>(count);
    }

  private:
    ofi::FabricDomain& domain_;
    ofi::AddressVector addresses_;
    ofi::Port target_;
    ofi::Port port_;
    std::byte* start_;
    std::unique_ptr<RailMemory> memory_;
    Destination destination_;
    std::array<fi_context2, 256> contexts_{};
    std::vector<void*> free_;
};

void time_pages(const Engine& near, const Engine& far, const Peer& peer) {
    constexpr std::size_t pages = 8192;
    const Cache cache(near, far, peer, 0, pages);
    const Rails rails = Rails::discover(Settings::read(environ));
    const os::Mapping memory = os::Mapping::try_allocate(pages * page);
    std::list<BareNic> nics;
    for (const std::unique_ptr<Domain>& rail : rails.open) nics.emplace_back(*rail, memory.range());
    const auto bare_loop = [&] {
        for (std::size_t posted = 0, reaped = 0; reaped < pages;) {
            for (BareNic& nic : nics) {
                posted += nic.post(PageIndices(cache.to).subspan(posted),
                                   PageIndices(cache.from).subspan(posted));
                reaped += nic.reap();
            }
        }
    };
    std::array<double, 301> bare{};
    std::array<double, bare.size()> ours{};
    for (std::size_t round = 0; round < bare.size(); ++round) {
        bare.at(round) = pages / seconds_for(bare_loop) / 1e6;
        ours.at(round) = pages / seconds_for([&] { finish(cache.put()); }) / 1e6;
    }
    const auto median = [](auto rates) {
        return std::ranges::sort(rates), rates[rates.size() / 2];
    };
    fmt::print("million pages a second: bare loop {:.2f}, Farside {:.2f}, {:.0f}%\n", median(bare),
               median(ours), 100 * median(ours) / median(bare));
}

void time_gpus(const Engine& near, const Engine& far, const Peer& peer) {
    constexpr std::size_t pages = 2048;
    std::list<Cache> caches;
    for (int gpu = 0; gpu < gpu_double::gpus(); ++gpu)
        caches.emplace_back(near, far, peer, gpu, pages);
    double links = 0;
    for (const efa::Controls::Nic& nic : efa::controls().nics) links += nic.megabits;
    for (int pass = 1; pass <= 2; ++pass) {
        const std::size_t before = efa::total(efa::counts().registrations);
        const double seconds = seconds_for([&] {
            std::vector<Completion> puts;
            std::ranges::transform(caches, std::back_inserter(puts), &Cache::put);
            std::ranges::for_each(puts, finish);
        });
        if (!std::ranges::all_of(caches, &Cache::has_arrived)) throw Error("the data is wrong");
        const double rate = static_cast<double>(caches.size() * pages * page * 8) / seconds / 1e6;
        fmt::print("pass {}: {:.0f} Mbit/s, {:.1f}% of the NICs' sum, and {} registrations\n", pass,
                   rate, 100 * rate / links, efa::total(efa::counts().registrations) - before);
    }
}

void time_idleness(const Engine& near, const Engine& far, const Peer& peer) {
    const Cache cache(near, far, peer, 0, 64);
    finish(cache.put());
    std::this_thread::sleep_for(1s);
    const std::clock_t start = std::clock();
    std::this_thread::sleep_for(2s);
    const efa::Counts::ByNic pinned = efa::counts().pinned_bytes;
    // Two engines, and two seconds.
    fmt::print("an idle engine: {:.2f}% of a core; it pins {} on a NIC in use, and {} on another\n",
               100.0 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC / 4,
               format_bytes((pinned.front() / 2) - (64 * page)), format_bytes(pinned.back() / 2));
}

}  // namespace
}  // namespace farside

int main(int argc, char** argv) try {
    using namespace farside;
    const std::map<std::string_view, decltype(&time_pages)> benchmarks{
        {"pages", time_pages}, {"gpus", time_gpus}, {"idle", time_idleness}};
    if (argc != 2 || !benchmarks.contains(argv[1])) throw Error("run it with bench/efa");
    ::alarm(300);
    const Engine near = Engine::open().value();
    const Engine far = Engine::open().value();
    benchmarks.at(argv[1])(near, far, near.add_peer(far.address()).value());
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "efa-bench: %s\n", error.what());
    return 1;
}
