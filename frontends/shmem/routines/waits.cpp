// Waiting on and testing this PE's own variables.

#include <cstdint>
#include <optional>

#include "base/bytes.hpp"
#include "shmem/library.hpp"
#include "shmem/routines/entry.hpp"

namespace farside::shmem {
namespace {

constexpr std::size_t no_index = SIZE_MAX;

job::Waiter& checked_waiter(const void* variables, std::size_t count, std::size_t size,
                            int comparison) {
    job::Job& job = library().job;
    job.memory().locate(variables, total_bytes(count, size), job::Access::read);
    if (is_checking() && count != 0) {
        check_alignment(variables, size);
        SourceWatch::on_wait();
    }
    if (comparison < SHMEM_CMP_EQ || comparison > SHMEM_CMP_LE) {
        throw Error("{} is not a comparison; use a SHMEM_CMP_ constant", comparison);
    }
    return job.waiter();
}

template <typename T>
T load(const T* variable) {
    return __atomic_load_n(variable, __ATOMIC_ACQUIRE);
}

template <typename T>
bool compare(T value, int comparison, T wanted) {
    if (value == wanted) {
        return comparison == SHMEM_CMP_EQ || comparison == SHMEM_CMP_GE ||
               comparison == SHMEM_CMP_LE;
    }
    if (comparison == SHMEM_CMP_NE) return true;
    return value > wanted ? comparison == SHMEM_CMP_GT || comparison == SHMEM_CMP_GE
                          : comparison == SHMEM_CMP_LT || comparison == SHMEM_CMP_LE;
}

// Reads the variable again, together with what its writers knew.
template <typename T>
[[gnu::noinline, gnu::cold]] T observe(const T* variable, T value, int comparison, T wanted) {
    races::Detector* const detector = race_detector();
    if (detector == nullptr) return value;
    return static_cast<T>(detector->observe(variable, sizeof value, [=](std::uint64_t earlier) {
        return compare(static_cast<T>(earlier), comparison, wanted);
    }));
}

enum class Mode : std::uint8_t { wait, test };

// Leaves the variable's value in `seen`. A program learns from a test that fails, too.
template <typename T>
bool holds(Mode mode, const T* variable, int comparison, T wanted, T& seen) {
    seen = load(variable);
    if (is_checking() && (mode == Mode::test || compare(seen, comparison, wanted)))
        seen = observe(variable, seen, comparison, wanted);
    return compare(seen, comparison, wanted);
}

// Returns the value that met the condition.
template <typename T>
[[gnu::noinline]] T wait_until(const T* variable, int comparison, T wanted) {
    T seen{};
    checked_waiter(variable, 1, sizeof(T), comparison).wait([&] {
        return holds(Mode::wait, variable, comparison, wanted, seen);
    });
    return seen;
}

std::uint64_t signal_fetch(const std::uint64_t* signal) {
    checked_waiter(signal, 1, sizeof *signal, SHMEM_CMP_EQ);
    races::Detector* const detector = race_detector();
    return detector == nullptr ? load(signal) : detector->observe(signal, sizeof *signal, nullptr);
}

// Every satisfied index must be returned in time, so searches start in different places. Steps of
// the golden ratio spread evenly, even when a program takes turns between several arrays.
std::size_t next_start(std::size_t count) {
    thread_local std::uint64_t phase = 0;
    phase += 0x9e37'79b9'7f4a'7c15;
    return static_cast<std::size_t>((static_cast<__uint128_t>(phase) * count) >> 64);
}

// A condition on each variable that `status` does not exclude.
template <typename T>
class WaitSet {
  public:
    // `wanted` has one value for each variable if its stride is 1, or one for all if it is 0.
    [[gnu::noinline]] WaitSet(Mode mode, const T* variables, std::size_t count, const int* status,
                              int comparison, const T* wanted, std::size_t wanted_stride)
        : waiter_(checked_waiter(variables, count, sizeof(T), comparison)),
          mode_(mode),
          variables_(variables),
          count_(count),
          status_(status),
          comparison_(comparison),
          wanted_(count == 0 ? wanted : required(wanted, "cmp_values")),
          wanted_stride_(wanted_stride) {}

    [[gnu::noinline]] bool all() const {
        std::size_t next = 0;
        return until([&] {
            while (next < count_ && (!included(next) || satisfied(next))) ++next;
            return next == count_;
        });
    }

    [[gnu::noinline]] std::size_t any() const {
        if (empty()) return no_index;
        const std::size_t start = next_start(count_);
        std::size_t index = 0;
        const bool found = until([&] {
            for (std::size_t i = start; i < start + count_; ++i) {
                index = i < count_ ? i : i - count_;
                if (included(index) && satisfied(index)) return true;
            }
            return false;
        });
        return found ? index : no_index;
    }

    [[gnu::noinline]] std::size_t some(std::size_t* indices) const {
        if (empty()) return 0;
        required(indices, "indices");
        std::size_t found = 0;
        until([&] {
            for (std::size_t i = 0; i < count_; ++i) {
                if (included(i) && satisfied(i)) indices[found++] = i;
            }
            return found != 0;
        });
        return found;
    }

  private:
    bool included(std::size_t i) const { return status_ == nullptr || status_[i] == 0; }
    bool satisfied(std::size_t i) const {
        T seen{};
        return holds(mode_, variables_ + i, comparison_, wanted_[i * wanted_stride_], seen);
    }
    bool empty() const {
        for (std::size_t i = 0; i < count_; ++i) {
            if (included(i)) return false;
        }
        return true;
    }

    template <typename Condition>
    bool until(Condition condition) const {
        if (mode_ == Mode::wait) {
            waiter_.wait(condition);
        } else if (!condition()) {
            waiter_.let_others_run();
            return false;
        }
        return true;
    }

    job::Waiter& waiter_;
    Mode mode_;
    const T* variables_;
    std::size_t count_;
    const int* status_;
    int comparison_;
    const T* wanted_;
    std::size_t wanted_stride_;
};

}  // namespace
}  // namespace farside::shmem

using namespace farside::shmem;

#define ON_ONE(T, N, A)                                             \
    ROUTINE(void, N##_wait_until, (T * ivar, int cmp, T cmp_value), \
            void(wait_until(ivar, cmp, cmp_value)))                 \
    ROUTINE(int, N##_test, (T * ivar, int cmp, T cmp_value),        \
            WaitSet<T>(Mode::test, ivar, 1, nullptr, cmp, &cmp_value, 0).all())

#define ON_ARRAY(T, Result, name, mode, outputs, query)                                         \
    ROUTINE(                                                                                    \
        Result, name,                                                                           \
        (T * ivars, size_t nelems, FARSIDE_SHMEM_LIST outputs const int* status, int cmp,       \
         T cmp_value),                                                                          \
        static_cast<Result>(WaitSet<T>(mode, ivars, nelems, status, cmp, &cmp_value, 0).query)) \
    ROUTINE(                                                                                    \
        Result, name##_vector,                                                                  \
        (T * ivars, size_t nelems, FARSIDE_SHMEM_LIST outputs const int* status, int cmp,       \
         const T* cmp_values),                                                                  \
        static_cast<Result>(WaitSet<T>(mode, ivars, nelems, status, cmp, cmp_values, 1).query))

#define ON_ARRAYS(T, N, A)                                                                   \
    ON_ARRAY(T, void, N##_wait_until_all, Mode::wait, (), all())                             \
    ON_ARRAY(T, size_t, N##_wait_until_any, Mode::wait, (), any())                           \
    ON_ARRAY(T, size_t, N##_wait_until_some, Mode::wait, (size_t* indices, ), some(indices)) \
    ON_ARRAY(T, int, N##_test_all, Mode::test, (), all())                                    \
    ON_ARRAY(T, size_t, N##_test_any, Mode::test, (), any())                                 \
    ON_ARRAY(T, size_t, N##_test_some, Mode::test, (size_t* indices, ), some(indices))

#define OLD_WAIT(T, N, A)                            \
    ROUTINE(void, N##_wait, (T * ivar, T cmp_value), \
            void(wait_until(ivar, SHMEM_CMP_NE, cmp_value)))

FARSIDE_SHMEM_WAIT(ON_ONE, ~)
FARSIDE_SHMEM_WAIT(ON_ARRAYS, ~)
FARSIDE_SHMEM_OLD_INTEGERS(OLD_WAIT, ~)
OLD_WAIT(long, , ~)
ROUTINE(void, _wait_until, (long* ivar, int cmp, long cmp_value),
        void(wait_until(ivar, cmp, cmp_value)))

ROUTINE(uint64_t, _signal_wait_until, (uint64_t* sig_addr, int cmp, uint64_t cmp_value),
        wait_until(sig_addr, cmp, cmp_value))
ROUTINE(uint64_t, _signal_fetch, (const uint64_t* sig_addr), signal_fetch(sig_addr))
