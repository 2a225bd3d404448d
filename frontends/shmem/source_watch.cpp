#include "shmem/source_watch.hpp"

#include <fmt/format.h>
#include <sys/mman.h>

#include "base/error.hpp"
#include "job/lifecycle/call.hpp"
#include "job/lifecycle/ending.hpp"
#include "os/memory/mapping.hpp"
#include "shmem/process.hpp"

namespace farside::shmem {
namespace {

// free() gives a large buffer back to the system.
bool is_still_mapped(std::string_view source) {
    const os::Bytes pages = os::pages_around(
        {reinterpret_cast<std::byte*>(const_cast<char*>(source.data())), source.size()});
    return source.size() < os::page_size() || ::msync(pages.data(), pages.size(), MS_ASYNC) == 0;
}

}  // namespace

void SourceWatch::add(const void* source, std::size_t bytes, bool signals) {
    constexpr std::size_t most_watched = 16'384;
    const std::string_view text(static_cast<const char*>(source), bytes);
    const std::scoped_lock lock(mutex_);
    if (puts_.size() == most_watched) verify_oldest();
    puts_.push_back({text, std::hash<std::string_view>()(text), current_routine, Call::caller(),
                     signals ? std::optional(waits_.load()) : std::nullopt});
}

void SourceWatch::on_fence() {
    const std::scoped_lock lock(mutex_);
    for (auto put = puts_.rbegin(); put != puts_.rend() && !std::exchange(put->fenced, true); ++put)
        put->announced_at = put->announced_at.value_or(waits_);
}

void SourceWatch::on_quiet() {
    const std::scoped_lock lock(mutex_);
    while (!puts_.empty() && !is_exiting()) verify_oldest();
}

void SourceWatch::verify_oldest() {
    const Put put = puts_.front();
    puts_.pop_front();
    if (put.announced_at && *put.announced_at != waits_) return;
    if (is_still_mapped(put.source) && std::hash<std::string_view>()(put.source) == put.hash)
        return;
    throw Error(
        "the source of {} at {}, {} bytes at {}, has changed before that put was complete; leave "
        "it "
        "alone until a quiet or a barrier",
        put.routine, Call::site_of(put.caller), put.source.size(), fmt::ptr(&put.source.front()));
}

}  // namespace farside::shmem
