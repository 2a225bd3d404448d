// How the program's threads begin, end and synchronise, through POSIX, C11 and the C++ runtime.

#include <pthread.h>

#include <cerrno>
#include <memory>
#include <mutex>
#include <queue>

#include "job/races/vector_clock.hpp"
#include "races/observer.hpp"

namespace farside::instrumentation {
namespace {

// A thread that gets an old number seems to know all that its last owner did, so numbers rest for a
// while. They are not left to run up, because every clock has a component for each.
class ThreadNumbers {
  public:
    std::uint16_t take() {
        constexpr std::size_t resting = 32;
        const std::scoped_lock lock(mutex_);
        if (free_.size() <= resting)
            return static_cast<std::uint16_t>(++count_ % job::races::Key::most_threads);
        const std::uint16_t number = free_.front();
        free_.pop();
        return number;
    }
    void give_back(std::uint16_t number) {
        const std::scoped_lock lock(mutex_);
        free_.push(number);
    }

  private:
    std::mutex mutex_;
    unsigned count_ = 0;
    std::queue<std::uint16_t> free_;
};

// Threads may outlive static destructors.
ThreadNumbers& thread_numbers() {
    static auto* const numbers = new ThreadNumbers;
    return *numbers;
}

const void* object_for(pthread_t thread) { return reinterpret_cast<const void*>(thread); }

void end_thread(void* /*value*/) {
    release(object_for(::pthread_self()));
    end_access_log();
    in_library = true;
    thread_numbers().give_back(thread_number);
}

// `birth` is what the parent has released.
void begin_thread(const void* birth) {
    in_library = true;
    thread_number = thread_numbers().take();
    // A key's destructor comes after those of thread_local objects, however the thread ends.
    static const pthread_key_t key = [] {
        pthread_key_t made{};
        ::pthread_key_create(&made, end_thread);
        return made;
    }();
    ::pthread_setspecific(key, &key);

    pthread_attr_t attributes;
    void* stack = nullptr;
    std::size_t bytes = 0;
    if (::pthread_getattr_np(::pthread_self(), &attributes) == 0) {
        ::pthread_attr_getstack(&attributes, &stack, &bytes);
        ::pthread_attr_destroy(&attributes);
    }
    in_library = false;
    tell([&](ProgramObserver& observer) {
        observer.on_acquire(birth);
        observer.on_free(nullptr, range_of(stack, bytes));  // an earlier thread may have had it
    });
}

template <typename Result>
struct Start {
    Result (*body)(void*);
    void* argument;
    bool is_librarys;

    static Result run(void* pointer) {
        std::unique_ptr<Start> owned(static_cast<Start*>(pointer));
        const Start start = *owned;
        if (start.is_librarys) {
            in_library = true;
        } else {
            begin_thread(pointer);
        }
        owned.reset();
        return start.body(start.argument);
    }
};

// `create` gets a body and its argument, and returns 0 on success.
template <typename Result, typename Create>
int start_thread(Result (*body)(void*), void* argument, Create create) {
    auto* const start = new Start<Result>{body, argument, in_library};
    if (!in_library) has_threads = true;
    release(start);
    const int error = create(Start<Result>::run, start);
    if (error != 0) delete start;
    return error;
}

int acquire_unless(int error, const void* object) {
    if (error == 0 || error == EOWNERDEAD) acquire(object);
    return error;
}

// For a call that gives up the object while it waits.
template <typename Wait>
int release_during(const void* object, Wait wait) {
    release(object);
    const int result = wait();
    acquire(object);
    return result;
}

struct Once {
    void* control;
    void (*body)();
};
constinit thread_local Once pending_once{};

void run_once() {
    const Once once = pending_once;
    once.body();
    release(once.control);
}

}  // namespace

INTERPOSE(int, pthread_create,
          (pthread_t * thread, const void* attributes, void* (*body)(void*), void* argument),
          return start_thread(body, argument, [&](auto run, void* start) {
              return next(thread, attributes, run, start);
          }))
INTERPOSE(int, thrd_create, (pthread_t * thread, int (*body)(void*), void* argument),
          return start_thread(body, argument,
                              [&](auto run, void* start) { return next(thread, run, start); }))

#define JOIN(name, parameters, ...)  \
    INTERPOSE(int, name, parameters, \
              return acquire_unless(next(thread, __VA_ARGS__), object_for(thread)))
JOIN(pthread_join, (pthread_t thread, void* result), result)
JOIN(pthread_tryjoin_np, (pthread_t thread, void* result), result)
JOIN(pthread_timedjoin_np, (pthread_t thread, void* result, const void* time), result, time)
JOIN(thrd_join, (pthread_t thread, void* result), result)

#define LOCK(name) INTERPOSE(int, name, (void* lock), return acquire_unless(next(lock), lock))
#define TIMED_LOCK(name)                                 \
    INTERPOSE(int, name, (void* lock, const void* time), \
              return acquire_unless(next(lock, time), lock))
#define CLOCK_LOCK(name)                                            \
    INTERPOSE(int, name, (void* lock, int clock, const void* time), \
              return acquire_unless(next(lock, clock, time), lock))
#define ALL_LOCKS(kind, verb) \
    LOCK(kind##_##verb)       \
    LOCK(kind##_try##verb) TIMED_LOCK(kind##_timed##verb) CLOCK_LOCK(kind##_clock##verb)
#define UNLOCK(name) INTERPOSE(int, name, (void* lock), release(lock); return next(lock))

ALL_LOCKS(pthread_mutex, lock)
UNLOCK(pthread_mutex_unlock)
ALL_LOCKS(pthread_rwlock, rdlock)
ALL_LOCKS(pthread_rwlock, wrlock)
UNLOCK(pthread_rwlock_unlock)
ALL_LOCKS(sem, wait)
UNLOCK(sem_post)
LOCK(pthread_spin_lock)
LOCK(pthread_spin_trylock)
UNLOCK(pthread_spin_unlock)
LOCK(mtx_lock)
LOCK(mtx_trylock)
TIMED_LOCK(mtx_timedlock)
UNLOCK(mtx_unlock)

#define CONDITION_WAIT(name, parameters, ...) \
    INTERPOSE(int, name, parameters,          \
              return release_during(mutex, [&] { return next(__VA_ARGS__); }))
CONDITION_WAIT(pthread_cond_wait, (void* condition, void* mutex), condition, mutex)
CONDITION_WAIT(pthread_cond_timedwait, (void* condition, void* mutex, const void* time), condition,
               mutex, time)
CONDITION_WAIT(pthread_cond_clockwait, (void* condition, void* mutex, int clock, const void* time),
               condition, mutex, clock, time)
CONDITION_WAIT(cnd_wait, (void* condition, void* mutex), condition, mutex)
CONDITION_WAIT(cnd_timedwait, (void* condition, void* mutex, const void* time), condition, mutex,
               time)

INTERPOSE(int, pthread_barrier_wait, (void* barrier),
          return release_during(barrier, [&] { return next(barrier); }))

INTERPOSE(int, pthread_once, (void* control, void (*body)()), pending_once = {control, body};
          return acquire_unless(next(control, run_once), control))
INTERPOSE(void, call_once, (void* control, void (*body)()), pending_once = {control, body};
          next(control, run_once); acquire(control))

// A static variable of a C++ function. Once it exists, the program reads its guard atomically.
// NOLINTBEGIN(*-reserved-identifier)
INTERPOSE(int, __cxa_guard_acquire, (void* guard), return acquire_unless(next(guard), guard))
INTERPOSE(void, __cxa_guard_release, (void* guard), release(guard); next(guard))
// NOLINTEND(*-reserved-identifier)

}  // namespace farside::instrumentation
