#include "driver.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "os/net/message_socket.hpp"

namespace efa {
namespace {

namespace os = farside::os;

// It is never destroyed, since libfabric closes its devices at exit.
struct Connection {
    std::mutex mutex;
    os::Fd socket;
};
Connection* connection = new Connection;

// A forked child must not keep its parent's alive.
[[gnu::constructor]] void watch_forks() {
    pthread_atfork([] { connection->mutex.lock(); }, [] { connection->mutex.unlock(); },
                   [] {
                       connection->socket = {};
                       connection->mutex.unlock();
                   });
}

os::Fd connect_to_device() {
    const char* const folder = std::getenv(folder_variable);
    if (folder == nullptr) throw farside::Error("there is no device; run this under efa-host");
    os::Fd end = os::Fd::adopt(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), "open a socket");
    sockaddr_un address{AF_UNIX, {}};
    (std::string(folder) + "/socket").copy(address.sun_path, sizeof address.sun_path - 1);
    if (connect(end.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0)
        farside::throw_errno("reach the device in {}", folder);
    return end;
}

Reply exchange(const Command& command, std::span<const int> files) {
    const std::scoped_lock lock(connection->mutex);
    if (!connection->socket) connection->socket = connect_to_device();
    const int end = connection->socket.get();
    Reply reply;
    if (!os::send_message(end, std::as_bytes(std::span(&command, 1)), files) ||
        !os::receive_message(end, std::as_writable_bytes(std::span(&reply, 1)))) {
        reply.result = -ENODEV;
    }
    return reply;
}

}  // namespace

int ask(const Command& command, std::span<const int> files) {
    const int result = exchange(command, files).result;
    if (result < 0) errno = -result;
    return result;
}

Controls controls() { return exchange(Look{}, {}).controls; }
void set(const Controls& controls) { exchange(controls, {}); }
Counts counts() { return exchange(Look{}, {}).counts; }

SharedMemory::SharedMemory(std::size_t bytes)
    : file(os::Fd::adopt(memfd_create("efa-rings", MFD_CLOEXEC), "make a ring")) {
    const std::size_t size = farside::align_up(bytes, os::page_size());
    if (ftruncate(file.get(), static_cast<off_t>(size)) != 0) farside::throw_errno("size a ring");
    view = os::Mapping::of_file(file.get(), 0, size);
}

}  // namespace efa
