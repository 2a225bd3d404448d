#pragma once

#include <cstdint>
#include <exception>
#include <span>

// The interface between the OpenSHMEM library and libfarside-races, which `oshcc --races` links.
// That library hears of the program's loads, stores and threads. Both come from one build.
namespace farside::job::races {

struct Range {
    std::uintptr_t start;
    std::uintptr_t end;
};

// Each call is about the calling thread. A `site` is the return address of a call in the program.
class ProgramObserver {
  public:
    // Loads or stores that one site has made since the thread's last call of any other kind.
    // Returns whether they have polled a flag, after which the thread knows more.
    virtual bool on_accesses(const void* site, bool writes, std::span<const Range> ranges) = 0;
    // An atomic's write is told before it happens, and its read afterwards.
    virtual void on_atomic(const void* site, bool writes, Range word) = 0;
    // What comes before the release of an object happens before what follows a later acquire.
    virtual void on_release(const void* object) = 0;
    virtual void on_acquire(const void* object) = 0;
    // The memory is about to get a new owner. A `site` makes that count as a store.
    virtual void on_free(const void* site, Range memory) = 0;
    // The process is about to abort, so all races that are known must be reported now.
    virtual void on_abort() = 0;

  protected:
    ProgramObserver() = default;
    ProgramObserver(const ProgramObserver&) = default;
    ProgramObserver& operator=(const ProgramObserver&) = default;
    ~ProgramObserver() = default;
};

struct Instrumentation {
    static constexpr const char* symbol = "farside_races_instrumentation";

    // Null stops the calls, and waits for those that are under way. `fail` gets what they throw.
    void (*attach)(ProgramObserver* observer, void (*fail)(const std::exception&));
    // Around a routine. Entering tells the observer all that the thread has done. Until it leaves,
    // its locks, and the threads that it starts, are the library's own.
    void (*enter_library)();
    void (*leave_library)();
    // The calling thread's, below Key::most_threads.
    std::uint16_t (*thread_number)();
    // Whether the program has ever started a thread.
    bool (*has_threads)();
};

}  // namespace farside::job::races
