#include "os/memory/unmap_watch.hpp"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <map>
#include <mutex>
#include <set>

#include "os/fd.hpp"
#include "os/memory/protection.hpp"
#include "os/threads.hpp"

namespace farside::os {

// One for the process, and never destroyed: a thread that unmaps watched pages sleeps until this
// has read the event. So its own thread must never wait for anything that might call free().
class UnmapWatch::Monitor {
  public:
    // Null where userfaultfd is forbidden, and in a forked child, which lacks the thread.
    static Monitor* instance() {
        static auto* const monitor = new Monitor;
        return monitor->events_ && monitor->owner_ == ::getpid() ? monitor : nullptr;
    }

    bool add(UnmapWatch& watch) {
        const bool settled = has_read_all_events();
        const std::scoped_lock lock(watches_mutex_);
        apply_changes();
        if (!(settled && is_registered(watch.pages_)) && !try_register(watch.pages_)) return false;
        watches_.emplace(start_of(watch.pages_), &watch);
        return true;
    }

    void remove(UnmapWatch& watch) {
        const std::scoped_lock lock(watches_mutex_);
        watches_.erase({start_of(watch.pages_), &watch});
    }

    bool intact(const UnmapWatch& watch) {
        if (!has_read_all_events()) return false;
        const std::scoped_lock lock(watches_mutex_);
        apply_changes();
        return !watch.spoiled_;
    }

  private:
    struct Changes {
        std::array<Bytes, 64> ranges;
        std::size_t count = 0;
    };

    Monitor()
        : events_(static_cast<int>(
              ::syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY))) {
        uffdio_api api{
            UFFD_API,
            UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP, 0};
        if (::ioctl(events_.get(), UFFDIO_API, &api) != 0) events_ = {};
        if (!events_) return;
        // Starting a thread allocates, so that must be over before anything is watched.
        start_service_thread([this] { listen(); }).detach();
        listening_.wait(false);
    }

    // An address can be reused before its event is sent. Meanwhile this fails with EAGAIN, and
    // not for its empty range. It also finds out if the program has closed our descriptor.
    bool has_read_all_events() const {
        uffdio_writeprotect nothing{};
        return ::ioctl(events_.get(), UFFDIO_WRITEPROTECT, &nothing) == 0 || errno == EINVAL;
    }

    bool is_registered(Bytes pages) const {
        const auto found = registered_.lower_bound(end_of(pages));
        return found != registered_.end() && found->second <= start_of(pages);
    }

    // Whole mappings are registered, and for good: one that was split could not be grown by mremap.
    bool try_register(Bytes pages) {
        const auto [mappings, least, shared] = surroundings_of(pages);
        // No page is ever write-protected, so this mode brings the events and no faults.
        uffdio_register request{{start_of(mappings), mappings.size()}, UFFDIO_REGISTER_MODE_WP, 0};
        if (shared || least == Protection::inaccessible ||
            ::ioctl(events_.get(), UFFDIO_REGISTER, &request) != 0) {
            return false;
        }
        forget_registered(mappings);
        registered_[end_of(mappings)] = start_of(mappings);
        return true;
    }

    void forget_registered(Bytes range) {
        auto each = registered_.upper_bound(start_of(range));
        while (each != registered_.end() && each->second < end_of(range))
            each = registered_.erase(each);
    }

    void listen() {
        listening_ = true;
        listening_.notify_one();
        pollfd readable{events_.get(), POLLIN, 0};
        while (::poll(&readable, 1, -1) < 0 || (readable.revents & POLLNVAL) == 0) {
            // Held across the read, which is what lets the unmapping thread go on.
            const std::scoped_lock lock(changes_mutex_);
            uffd_msg event{};
            // NOLINTNEXTLINE(*BlockInCriticalSection): the descriptor does not block
            if (::read(events_.get(), &event, sizeof event) != sizeof event) continue;
            note(event.event == UFFD_EVENT_REMAP
                     ? between(event.arg.remap.from, event.arg.remap.from + event.arg.remap.len)
                     : between(event.arg.remove.start, event.arg.remove.end));
        }
    }

    // Without room, the last entry grows to cover the rest.
    void note(Bytes range) {
        if (changes_.count < changes_.ranges.size()) {
            changes_.ranges[changes_.count++] = range;
            return;
        }
        Bytes& last = changes_.ranges.back();
        last = between(std::min(start_of(last), start_of(range)),
                       std::max(end_of(last), end_of(range)));
    }

    void apply_changes() {
        std::unique_lock lock(changes_mutex_);
        if (changes_.count == 0) return;
        const Changes changes = std::exchange(changes_, {});
        lock.unlock();
        for (const Bytes range : std::span(changes.ranges).first(changes.count)) {
            forget_registered(range);
            for (const auto& [start, watch] : watches_) {
                if (start >= end_of(range)) break;
                if (end_of(watch->pages_) > start_of(range)) watch->spoiled_ = true;
            }
        }
    }

    const pid_t owner_ = ::getpid();
    Fd events_;
    std::atomic<bool> listening_ = false;
    std::mutex changes_mutex_;
    Changes changes_;
    std::mutex watches_mutex_;
    std::set<std::pair<std::uintptr_t, UnmapWatch*>> watches_;  // by start
    std::map<std::uintptr_t, std::uintptr_t> registered_;  // starts by ends, which spares asking
};

std::unique_ptr<UnmapWatch> UnmapWatch::start(Bytes pages) {
    Monitor* const monitor = Monitor::instance();
    if (monitor == nullptr) return nullptr;
    std::unique_ptr<UnmapWatch> watch(new UnmapWatch(*monitor, pages));
    return monitor->add(*watch) ? std::move(watch) : nullptr;
}

UnmapWatch::~UnmapWatch() { monitor_.remove(*this); }

bool UnmapWatch::intact() const { return monitor_.intact(*this); }

}  // namespace farside::os
