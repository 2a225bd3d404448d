#include "ranks.hpp"

#include <dlfcn.h>

#include <atomic>
#include <future>

namespace harness {
namespace {

constexpr std::size_t signal_bytes = 64 << 10;

// The stand-in's GPU memory is there for the CPU to read too.
std::shared_ptr<std::byte> allocate(std::size_t bytes, Pointer pointer) {
    if (pointer == host)
        return {new std::byte[bytes], std::default_delete<std::byte[]>()};  // NOLINT(*-c-arrays)
    void* const driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    const auto call = [=](const char* name, auto... arguments) {
        EXPECT_EQ(
            reinterpret_cast<int (*)(decltype(arguments)...)>(dlsym(driver, name))(arguments...),
            0);
    };
    std::byte* start = nullptr;
    call("cuCtxSetCurrent", reinterpret_cast<void*>(1));
    call("cuMemAlloc_v2", &start, bytes);
    return {start, [=](std::byte* same) { call("cuMemFree_v2", same); }};
}

}  // namespace

std::uint64_t Ranks::Member::signal(std::size_t index) const {
    return std::atomic_ref(reinterpret_cast<std::uint64_t*>(data.data() + room)[index]).load();
}

Ranks::Ranks(const std::vector<void*>& plugins, int version)
    : pointer(std::getenv("DOUBLE_WITH_GDRCOPY") != nullptr ? cuda : host) {
    std::vector<Handle> handles;
    for (void* const plugin : plugins) {
        Member& member = all.emplace_back(plugin, version);
        handles.push_back(member.handle());
        member.memory = allocate(room + signal_bytes, pointer);
        member.data = {member.memory.get(), room};
        std::fill_n(member.memory.get(), room + signal_bytes, std::byte{0});
    }
    together([&](Member& member, int rank) {
        member.connect(handles, rank);
        member.window = member.add_window(member.data, pointer);
        member.signals = member.add_window({member.data.data() + room, signal_bytes}, pointer);
    });
}

Ranks::~Ranks() {
    // Before their memory goes.
    for (Member& member : all) EXPECT_NO_THROW(member.close());
}

void Ranks::together(const std::function<void(Member&, int)>& body) {
    std::vector<std::future<void>> threads;
    threads.reserve(all.size());
    for (int rank = 0; Member & member : all)
        threads.push_back(std::async(std::launch::async, body, std::ref(member), rank++));
    for (std::future<void>& thread : threads) thread.get();
}

void Ranks::check_signals(std::size_t rounds, const std::function<void(std::size_t)>& meanwhile) {
    // In each context's half, the last piece has a strong signal, and the one before it a weak one.
    constexpr std::array<std::size_t, 5> sizes{1'500'000, 8, 70'001, 300'000, 16};
    Member& sender = all[0];
    Member& receiver = all[1];
    for (std::size_t round = 0; round < rounds; ++round) {
        const Blob expected = noise(room, round);
        std::ranges::copy(expected, sender.data.begin());
        struct Promise {
            std::size_t signal;
            std::uint64_t value;
            std::size_t start;
            std::size_t end;
        };
        std::vector<Promise> promises;
        std::vector<void*> requests;
        for (std::size_t context = 0; context < 2; ++context) {
            const std::size_t first = context * room / 2;
            const std::size_t weak = 3 * context;
            std::size_t at = first;
            const auto put = [&](std::size_t bytes, const std::optional<Rank::Signal>& signal) {
                void* const window = bytes == 0 ? nullptr : sender.window;
                requests.push_back(sender.put(static_cast<int>(context), 1, {window, at},
                                              {window, at}, bytes, signal));
                at += bytes;
            };
            const auto word = [&](std::size_t index) {
                return Rank::Spot{sender.signals, 8 * index};
            };
            for (const std::size_t bytes : std::span(sizes).first(3)) put(bytes, std::nullopt);
            promises.push_back({weak, 5 * (round + 1), at, at + sizes[3]});
            put(sizes[3], Rank::Signal{word(weak), 5, false});
            put(sizes[4], Rank::Signal{word(weak + 1), std::nullopt, true});
            put(0, Rank::Signal{word(weak + 2), std::nullopt, true});
            promises.push_back({weak + 1, round + 1, first, at});
            promises.push_back({weak + 2, round + 1, first, at});
        }
        if (meanwhile) meanwhile(round);
        const auto is_kept = [&](const Promise& promise) {
            if (receiver.signal(promise.signal) < promise.value) return false;
            const std::size_t bytes = promise.end - promise.start;
            EXPECT_TRUE(same(receiver.data.subspan(promise.start, bytes),
                             std::span(expected).subspan(promise.start, bytes)))
                << "signal " << promise.signal;
            // A strong signal also follows the one before it.
            EXPECT_GT(receiver.signal(promise.signal - (promise.signal % 3 == 0 ? 0 : 1)), round);
            EXPECT_EQ(receiver.signal(promise.signal), promise.value);
            return true;
        };
        retry([&] {
            std::erase_if(promises, is_kept);
            std::erase_if(requests, [&](void* request) { return sender.test(request); });
            return promises.empty() && requests.empty();
        });
    }
    EXPECT_FALSE(sender.has_error());
}

}  // namespace harness
