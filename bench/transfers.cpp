// Times a put and a get of 256 MiB between two processes over loopback, through the C++ API, whole
// and as lists of pages, beside the same bytes over a bare socket. They take turns, and each figure
// is a median.
//
// usage: FARSIDE_TRANSPORT=tcp FARSIDE_RAILS=lo transfers-bench

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <farside/farside.hpp>
#include <functional>
#include <memory>
#include <span>

namespace {

using Clock = std::chrono::steady_clock;
using farside::Blob;

constexpr std::size_t bytes = 256 << 20;
// One call for all of it would hold the socket's lock, and so be slower.
constexpr std::size_t chunk = 512 << 10;
constexpr std::size_t rounds = 15;

void require(bool holds) {
    if (!holds) throw std::runtime_error("a socket has failed, or the data is wrong");
}

// Pages of their own. At malloc's offset of 16, the kernel's copy takes twice as long on Zen 3,
// which would hold only the bare socket back.
struct alignas(4096) Pages : std::array<std::byte, bytes> {};

// These two spin, as the engine's waits do. A read sleeps only until its first byte.
void write_all(int socket, std::span<const std::byte> data) {
    while (!data.empty()) {
        const ssize_t count =
            ::send(socket, data.data(), std::min(data.size(), chunk), MSG_NOSIGNAL | MSG_DONTWAIT);
        require(count > 0 || errno == EAGAIN);
        if (count > 0) data = data.subspan(static_cast<std::size_t>(count));
    }
}

// False at the end.
bool read_all(int socket, std::span<std::byte> data) {
    for (int flags = 0; !data.empty(); flags = MSG_DONTWAIT) {
        const ssize_t count = ::recv(socket, data.data(), std::min(data.size(), chunk), flags);
        if (count == 0 || (count < 0 && errno != EAGAIN)) return false;
        if (count > 0) data = data.subspan(static_cast<std::size_t>(count));
    }
    return true;
}

void post(int socket, const Blob& blob) {
    const std::size_t size = blob.size();
    write_all(socket, std::as_bytes(std::span(&size, 1)));
    write_all(socket, blob);
}

Blob collect(int socket) {
    std::size_t size = 0;
    require(read_all(socket, std::as_writable_bytes(std::span(&size, 1))));
    Blob blob(size);
    require(read_all(socket, blob));
    return blob;
}

int without_delay(int socket) {
    const int yes = 1;
    require(::setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes) == 0);
    return socket;
}

void serve(int socket) {
    const auto pages = std::make_unique<Pages>();
    Pages& memory = *pages;
    const farside::Engine engine = farside::Engine::open().value();
    const farside::Region region = engine.register_memory(memory.data(), bytes).value();
    post(socket, engine.address());
    post(socket, region.key());
    while (read_all(socket, memory)) write_all(socket, Blob(1));
}

void measure(int socket) {
    const std::array pages{std::make_unique<Pages>(), std::make_unique<Pages>()};
    Pages& data = *pages[0];
    Pages& back = *pages[1];
    data.fill(std::byte{1});
    const farside::Engine engine = farside::Engine::open().value();
    const farside::Peer peer = engine.add_peer(collect(socket)).value();
    const farside::RemoteRegion remote = peer.unpack(collect(socket)).value();
    const farside::Stream stream = engine.new_stream();
    const auto finish = [](const farside::Completion& completion) {
        const farside::Status status = completion.wait(Clock::now() + std::chrono::minutes(1));
        if (!status.ok()) throw farside::Failure(status);
    };
    // Every page goes to another place, so that no two can be joined.
    const auto in_pages = [&](Pages& local, std::size_t page) {
        std::vector<farside::Piece> list;
        for (std::size_t at = 0; at < bytes; at += page)
            list.push_back({&local[at], bytes - page - at, page});
        return list;
    };
    std::vector<std::pair<std::string, std::function<void()>>> contenders{{
        {"bare socket",
         [&] { write_all(socket, data), require(read_all(socket, {back.data(), 1})); }},
        {"put", [&] { finish(stream.put(remote, 0, data.data(), bytes)); }},
        {"get", [&] { finish(stream.get(remote, 0, back.data(), bytes)); }},
    }};
    for (const std::size_t kib : {4U, 16U, 64U}) {
        const std::string pages_of = " in pages of " + std::to_string(kib) + " KiB";
        contenders.emplace_back("put" + pages_of, [&, list = in_pages(data, kib << 10)] {
            finish(stream.put(remote, list));
        });
        contenders.emplace_back("get" + pages_of, [&, list = in_pages(back, kib << 10)] {
            finish(stream.get(remote, list));
        });
    }
    std::vector<std::array<double, rounds>> rates(contenders.size());
    for (std::size_t round = 0; round < rounds; ++round) {
        for (std::size_t i = 0; i < contenders.size(); ++i) {
            const Clock::time_point start = Clock::now();
            contenders.at(i).second();
            rates.at(i).at(round) =
                bytes / std::chrono::duration<double>(Clock::now() - start).count();
        }
        require(back == data);
    }
    for (std::size_t i = 0; i < contenders.size(); ++i) {
        std::ranges::sort(rates.at(i));
        const double rate = rates.at(i)[rounds / 2];
        std::printf("%s: %.2f GB/s, %.0f%%\n", contenders.at(i).first.c_str(), rate / 1e9,
                    100 * rate / rates[0][rounds / 2]);
    }
}

}  // namespace

int main() try {
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    auto* const generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    const int listener = ::socket(AF_INET, SOCK_STREAM, 0);
    require(listener >= 0 && ::bind(listener, generic, size) == 0 && ::listen(listener, 1) == 0 &&
            ::getsockname(listener, generic, &size) == 0);
    const pid_t child = ::fork();
    require(child >= 0);
    ::alarm(300);
    if (child == 0) {
        serve(without_delay(::accept(listener, nullptr, nullptr)));
        return 0;
    }
    const int socket = ::socket(AF_INET, SOCK_STREAM, 0);
    require(socket >= 0 && ::connect(socket, generic, size) == 0);
    measure(without_delay(socket));
    ::close(socket);
    ::waitpid(child, nullptr, 0);
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "transfers-bench: %s\n", error.what());
    return 1;
}
