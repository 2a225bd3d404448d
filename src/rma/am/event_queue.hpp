#pragma once

#include <array>
#include <atomic>
#include <list>
#include <mutex>

#include "os/fd.hpp"
#include "rma/am/am_handler.hpp"
#include "rma/am/notice.hpp"

namespace farside::rma {

// An engine's events, until they are taken. Any thread may use it.
class EventQueue final : public AmHandler {
  public:
    // Notifications beyond that many bytes are refused.
    explicit EventQueue(std::size_t capacity) : capacity_(capacity) {}

    // Takes a fragment of a notification.
    void deliver(std::uint64_t box, ByteView fragment) override;
    void post(Event event);

    bool has(EventKinds kinds) const { return (present_.load() & bits_of(kinds)) != 0; }
    // In the order in which they came.
    std::vector<Event> take(EventKinds kinds);
    // It is readable for as long as has(kinds).
    int descriptor(EventKinds kinds);

  private:
    // A notification of which some has come.
    struct Partial {
        Notice::Label label;
        Blob text;
    };

    static unsigned bits_of(EventKinds kinds) {
        return static_cast<unsigned>(kinds) & static_cast<unsigned>(EventKinds::all);
    }
    void reserve(std::size_t bytes);
    void add(Event&& event);
    void announce(unsigned present);

    const std::size_t capacity_;
    std::atomic<unsigned> present_ = 0;
    std::mutex mutex_;
    std::vector<Event> events_;
    std::list<Partial> partials_;  // the oldest first
    std::size_t reserved_ = 0;
    std::array<os::Fd, static_cast<std::size_t>(EventKinds::all) + 1> descriptors_;  // by kinds
};

}  // namespace farside::rma
