// Makes 8-byte gets through the C++ API and the environment's rail, for scripts/count-instructions.
// One thread drives both engines in turn, so that no poll is spent on waiting.

#include <valgrind/callgrind.h>

#include <cstdio>

#include "cxx/access.hpp"
#include "unthreaded.hpp"

namespace farside {
namespace {

std::shared_ptr<rma::Engine> open_engine(rma::Runtime& runtime) {
    const Settings settings = Settings::read(environ);
    Rails rails = Rails::discover(settings);
    if (!rails.failure.ok()) throw Error(rails.failure);
    return rma::Engine::open(
        settings, "an engine", {},
        {runtime, os::HostId::of_this_thread(), std::move(rails.open), {RailSet(1)}});
}

[[gnu::noinline]] bool make_gets(int count) {
    using detail::Access;
    Unthreaded runtime;
    const auto initiator = open_engine(runtime);
    const auto target = open_engine(runtime);
    std::uint64_t word = 0;
    const auto region = target->expose([&](Registrar& registrar) {
        return registrar.register_memory(std::as_writable_bytes(std::span(&word, 1)), {});
    });
    const auto remote = Access::wrap<RemoteRegion>(
        initiator, initiator->unpack(*initiator->add_peer(target->address(), "the target"),
                                     region->packed_key));
    const auto stream = Access::wrap<Stream>(
        initiator, std::make_shared<detail::SharedStream>(initiator->new_stream()));

    const Deadline deadline = Clock::now() + 60s;
    std::uint64_t got = 0;
    for (int warming = 100; warming != 0; --warming) {
        const Completion get = stream.get(remote, 0, &got, sizeof got);
        while (!get.test() && Clock::now() < deadline) target->poll();
    }
    rma::Worker& server = *target->workers()[0];
    bool right = true;
    CALLGRIND_TOGGLE_COLLECT;
    for (; right && std::cmp_less(word, count);) {
        ++word;
        const Completion get = stream.get(remote, 0, &got, sizeof got);
        while (!server.poll(true, rma::unknown_time, rma::CopyWorker::Length::brief) &&
               Clock::now() < deadline) {
        }
        right = get.wait(deadline).ok() && got == word;
    }
    CALLGRIND_TOGGLE_COLLECT;
    return right;
}

}  // namespace
}  // namespace farside

int main(int argc, char** argv) {  // NOLINT(*-exception-escape): that fails the test too
    if (argc == 2 && farside::make_gets(std::stoi(argv[1]))) return 0;
    std::puts("a get has failed");
    return 1;
}
