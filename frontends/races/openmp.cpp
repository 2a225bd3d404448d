// How the threads of GCC's OpenMP synchronise. libgomp is not instrumented, so its entry points
// stand for what it does.

#include <array>
#include <stdexcept>
#include <utility>

#include "races/observer.hpp"

namespace farside::instrumentation {
namespace {

using Body = void (*)(void*);

// A parallel region. The addresses of its `char`s are the objects that are released and acquired.
struct Region {
    void* reductions;  // libgomp looks for them at the start of the body's argument
    Body body;
    void* argument;
    unsigned sections;  // of a combined `parallel sections`
    char fork = 0;
    char join = 0;
    char ordered = 0;
    // In turns, or a slow thread would learn what a fast one has done after the barrier.
    std::array<char, 2> barriers{};
};

// Races between sections show only if different threads run them. So each thread first gets the
// section with its own number, and only the rest go to whoever asks.
struct Sections {
    unsigned dealt = 0;
    unsigned own = 0;
    unsigned taken = 0;  // from libgomp, and yet to be run
};

// A thread's part in a region.
struct Member {
    Region& region;
    unsigned barriers = 0;
    Sections sections{};
};
constinit thread_local Member* member = nullptr;

// Tasks may run in a region's last barrier, after its Members are gone. So all share these.
char tasks_created;
char tasks_done;
std::atomic<bool> tasks_have_dependencies = false;
char unnamed_critical;
char atomic_section;

int ask_openmp(const char* name) { return reinterpret_cast<int (*)()>(find_next(name))(); }

Sections deal_sections(unsigned count) {
    const auto threads = static_cast<unsigned>(ask_openmp("omp_get_num_threads"));
    const auto own = static_cast<unsigned>(ask_openmp("omp_get_thread_num")) + 1;
    return {threads, own <= count ? own : 0, 0};
}

unsigned next_section(unsigned (*take)()) {
    if (member == nullptr) return take();
    Sections& sections = member->sections;
    if (sections.own != 0) return std::exchange(sections.own, 0);
    unsigned section = sections.taken != 0 ? std::exchange(sections.taken, 0) : take();
    while (section != 0 && section <= sections.dealt) section = take();
    if (section == 0) sections = {};
    return section;
}

void run_member(void* pointer) {
    Member self{*static_cast<Region*>(pointer)};
    if (self.region.sections != 0) self.sections = deal_sections(self.region.sections);
    Member* const outer = std::exchange(member, &self);
    acquire(&self.region.fork);
    self.region.body(self.region.argument);
    release(&self.region.join);
    member = outer;
}

// `start` gets the argument for run_member.
template <typename Start>
void run_region(Region region, Start start) {
    release(&region.fork);
    start(&region);
    acquire(&region.join);
    acquire(&tasks_done);
}

void arrive_at_barrier() {
    if (member != nullptr) release(&member->region.barriers[member->barriers % 2]);
}

void leave_barrier() {
    if (member != nullptr) acquire(&member->region.barriers[member->barriers++ % 2]);
    acquire(&tasks_done);
}

// libgomp writes into a task's argument, so there is no wrapping that. Each body gets a wrapper.
constexpr std::size_t most_task_bodies = 512;
std::array<std::atomic<Body>, most_task_bodies> task_bodies;

[[gnu::noinline]] void run_task(std::size_t index, void* argument) {
    acquire(&tasks_created);
    if (tasks_have_dependencies) acquire(&tasks_done);
    task_bodies[index].load()(argument);
    release(&tasks_done);
}

template <std::size_t... index>
constexpr std::array<Body, sizeof...(index)> make_wrappers(std::index_sequence<index...> /*all*/) {
    return {[](void* argument) { run_task(index, argument); }...};
}

Body wrap_task(Body body, unsigned flags) {
    static constexpr auto wrappers = make_wrappers(std::make_index_sequence<most_task_bodies>());
    constexpr unsigned depends = 1 << 3;
    if ((flags & depends) != 0) tasks_have_dependencies = true;
    release(&tasks_created);
    for (std::size_t index = 0; index < most_task_bodies; ++index) {
        Body known = nullptr;
        if (task_bodies[index].compare_exchange_strong(known, body) || known == body)
            return wrappers[index];
    }
    tell([](ProgramObserver& /*observer*/) {
        throw std::length_error(
            "races can be looked for among 512 kinds of OpenMP task at most; compile some files "
            "without -fopenmp");
    });
    return body;
}

// libgomp has the creator copy a task's private variables, after wrap_task.
using Copy = void (*)(void*, void*);
constinit thread_local Copy pending_copy = nullptr;

Copy wrap_copy(Copy copy) {
    if (copy == nullptr) return nullptr;
    pending_copy = copy;
    return [](void* to, void* from) {
        const Copy own = pending_copy;
        own(to, from);
        pending_copy = own;
        release(&tasks_created);
    };
}

const void* ordered_object() { return member == nullptr ? nullptr : &member->region.ordered; }

}  // namespace

#define LIST(...) __VA_ARGS__
#define PARALLEL(name, count, parameters, arguments)                                      \
    INTERPOSE(void, name, (Body body, void* argument, unsigned threads, LIST parameters), \
              run_region({nullptr, body, argument, count}, [&](Region* region) {          \
                  next(run_member, region, threads, LIST arguments);                      \
              }))
#define CHUNKED_LOOP(schedule)                                              \
    PARALLEL(GOMP_parallel_loop_##schedule, 0,                              \
             (long first, long end, long step, long chunk, unsigned flags), \
             (first, end, step, chunk, flags))
#define RUNTIME_LOOP(schedule)                                                                    \
    PARALLEL(GOMP_parallel_loop_##schedule, 0, (long first, long end, long step, unsigned flags), \
             (first, end, step, flags))

PARALLEL(GOMP_parallel, 0, (unsigned flags), (flags))
PARALLEL(GOMP_parallel_sections, count, (unsigned count, unsigned flags), (count, flags))
CHUNKED_LOOP(static)
CHUNKED_LOOP(dynamic)
CHUNKED_LOOP(guided)
CHUNKED_LOOP(nonmonotonic_dynamic)
CHUNKED_LOOP(nonmonotonic_guided)
RUNTIME_LOOP(runtime)
RUNTIME_LOOP(nonmonotonic_runtime)
RUNTIME_LOOP(maybe_nonmonotonic_runtime)
INTERPOSE(unsigned, GOMP_parallel_reductions,
          (Body body, void* argument, unsigned threads, unsigned flags),
          run_region({*static_cast<void**>(argument), body, argument, 0},
                     [&](Region* region) { threads = next(run_member, region, threads, flags); });
          return threads)

#define BARRIER(name)                                                                      \
    INTERPOSE(void, name, (), arrive_at_barrier(); next(); leave_barrier())                \
    INTERPOSE(bool, name##_cancel, (), arrive_at_barrier(); const bool cancelled = next(); \
              leave_barrier(); return cancelled)
BARRIER(GOMP_barrier)
BARRIER(GOMP_loop_end)
BARRIER(GOMP_sections_end)

INTERPOSE(unsigned, GOMP_sections_next, (), return next_section(next))
INTERPOSE(unsigned, GOMP_sections_start, (unsigned count), const unsigned taken = next(count);
          if (member == nullptr) return taken; member->sections = deal_sections(count);
          member->sections.taken = taken; return interposed_GOMP_sections_next())

// For `single copyprivate`, whose other threads wait in the first of these.
INTERPOSE(void*, GOMP_single_copy_start, (), void* const data = next();
          if (data != nullptr) acquire(data); return data)
INTERPOSE(void, GOMP_single_copy_end, (void* data), release(data); next(data))

#define EXCLUSION(start, end, parameters, arguments, object)            \
    INTERPOSE(void, start, parameters, next arguments; acquire(object)) \
    INTERPOSE(void, end, parameters, release(object); next arguments)
EXCLUSION(GOMP_critical_start, GOMP_critical_end, (), (), &unnamed_critical)
EXCLUSION(GOMP_critical_name_start, GOMP_critical_name_end, (void* name), (name), name)
EXCLUSION(GOMP_atomic_start, GOMP_atomic_end, (), (), &atomic_section)
EXCLUSION(GOMP_ordered_start, GOMP_ordered_end, (), (), ordered_object())

#define OPENMP_LOCK(kind)                                                       \
    EXCLUSION(omp_set_##kind, omp_unset_##kind, (void* lock), (lock), lock)     \
    INTERPOSE(int, omp_test_##kind, (void* lock), const int depth = next(lock); \
              if (depth != 0) acquire(lock); return depth)
OPENMP_LOCK(lock)
OPENMP_LOCK(nest_lock)

INTERPOSE(void, GOMP_task,
          (Body body, void* argument, Copy copy, long bytes, long alignment, bool deferred,
           unsigned flags, void* dependencies, int priority, void* detach),
          next(wrap_task(body, flags), argument, wrap_copy(copy), bytes, alignment, deferred, flags,
               dependencies, priority, detach))

#define TASKLOOP(name)                                                                            \
    INTERPOSE(void, name,                                                                         \
              (Body body, void* argument, Copy copy, long bytes, long alignment, unsigned flags,  \
               unsigned long tasks, int priority, long first, long end, long step),               \
              next(wrap_task(body, 0), argument, wrap_copy(copy), bytes, alignment, flags, tasks, \
                   priority, first, end, step);                                                   \
              acquire(&tasks_done))
TASKLOOP(GOMP_taskloop)
TASKLOOP(GOMP_taskloop_ull)

INTERPOSE(void, GOMP_taskwait, (), next(); acquire(&tasks_done))
INTERPOSE(void, GOMP_taskwait_depend, (void* dependencies), next(dependencies);
          acquire(&tasks_done))
INTERPOSE(void, GOMP_taskgroup_end, (), next(); acquire(&tasks_done))

}  // namespace farside::instrumentation
