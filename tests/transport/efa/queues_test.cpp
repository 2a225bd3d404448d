// A kernel drives the emulated device's rings, with its data in pinned memory. That needs no NIC
// that reaches a GPU, so it runs on a real GPU as well as on the double.
//
// usage: efa-host --fabric efa-direct -- queues-test BLOCKS THREADS

#include "queues_test.hpp"

#include <fmt/format.h>

#include <thread>

#include "nvshmem/direct/queues.hpp"
#include "transport/rails.hpp"

namespace farside {
namespace {

void run(unsigned blocks, unsigned threads) {
    const Settings settings = Settings::read(environ);
    const Rails rails = Rails::discover(settings);
    std::vector<Domain*> nics;
    for (const auto& rail : rails.open) {
        if (rail->info().lends_queues) nics.push_back(rail.get());
    }
    if (nics.empty()) throw Error("{}", objection_to_gda(rails.open));
    const gpu::Gpu gpu(0);
    gpu.choose();
    constexpr std::size_t words = (3 * Exercise::count) + 1;
    const gpu::Memory memory = gpu.allocate_pinned(words * sizeof(std::uint64_t));
    const std::span data(new (memory.get()) std::uint64_t[words](), words);
    nvshmem::Queues queues(nics, gpu, settings.gda_entries, settings.timeout);

    Exercise exercise{
        queues.on_gpu(), static_cast<unsigned>(queues.size()), data.data(), {}, &data.back()};
    std::vector<std::unique_ptr<RailMemory>> keys;
    for (std::size_t nic = 0; nic < nics.size(); ++nic) {
        keys.push_back(nics[nic]->register_memory(std::as_writable_bytes(data), {}, true));
        const auto [handle, pair, key] = queues[nic].route_to(queues[nic].name());
        kernel::Message& message = exercise.by_nic[nic];
        message.route = {handle, pair, key};
        message.local_key = keys.back()->local_key;
        message.remote_key = static_cast<std::uint32_t>(keys.back()->key);
    }

    const Clock::time_point start = Clock::now();
    if (!launch_exercise(exercise, blocks, threads)) throw Error("the kernel cannot be launched");
    {
        // An error that it throws ends the process. Its naps let the kernel get laps ahead.
        const std::jthread follower([&](const std::stop_token& stop) {
            while (!stop.stop_requested() || queues.follow(Clock::now())) {
                std::this_thread::sleep_for(20ms);
                queues.follow(Clock::now());
            }
        });
        if (!wait_for_exercise()) throw Error("the kernel has failed");
    }
    const std::chrono::duration<double> time = Clock::now() - start;
    for (std::size_t i = 0; i + 1 < words; ++i) {
        if (data[i] != (i % Exercise::count) + 1) throw Error("word {} is {}", i, data[i]);
    }
    if (data.back() != 0) throw Error("the kernel has read a word before it had landed");
    fmt::print("{} messages with {} doorbells, in {:.2f} s\n", queues.messages(),
               queues.doorbells(), time.count());
    if (threads > 1 && queues.doorbells() == queues.messages())
        throw Error("no lanes have shared a doorbell");
}

}  // namespace
}  // namespace farside

int main(int argc, char** argv) {
    try {
        if (argc != 3) throw farside::Error("it takes the numbers of blocks and threads");
        farside::run(static_cast<unsigned>(std::stoul(argv[1])),
                     static_cast<unsigned>(std::stoul(argv[2])));
    } catch (const std::exception& error) {
        std::fprintf(stderr, "queues-test: %s\n", error.what());
        return 1;
    }
}
