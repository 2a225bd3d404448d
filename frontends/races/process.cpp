// The program's signal handlers, and its sudden ends.

#include <array>
#include <csignal>
#include <utility>

#include "races/observer.hpp"

namespace farside::instrumentation {
namespace {

using Handler = void (*)(int, siginfo_t*, void*);
std::array<std::atomic<Handler>, NSIG> handlers;

// The detector allocates and locks, which a handler must not. So it hears nothing from one.
void run_handler(int number, siginfo_t* info, void* context) {
    const bool was_in_library = std::exchange(in_library, true);
    handlers[static_cast<std::size_t>(number)].load()(number, info, context);
    in_library = was_in_library;
}

// `install` gets what to install in the handler's place, and returns what was there.
template <typename Install>
Handler wrap_handler(int number, Handler handler, Install install) {
    if (number <= 0 || number >= NSIG) return install(handler);
    std::atomic<Handler>& kept = handlers[static_cast<std::size_t>(number)];
    const bool is_function =
        reinterpret_cast<std::intptr_t>(handler) > 2;  // not SIG_IGN or the like
    const Handler programs = is_function ? kept.exchange(handler) : kept.load();
    const Handler old = install(is_function ? run_handler : handler);
    return old == run_handler ? programs : old;
}

// A race is a likely reason for a failed assertion.
void report_before_abort() {
    tell([](ProgramObserver& observer) { observer.on_abort(); });
}

}  // namespace

INTERPOSE(Handler, signal, (int number, Handler handler),
          return wrap_handler(number, handler, [&](Handler ours) { return next(number, ours); }))

INTERPOSE(int, sigaction, (int number, const struct sigaction* action, struct sigaction* old), {
    struct sigaction ours{};
    struct sigaction before{};
    int result = 0;
    if (action != nullptr) ours = *action;
    const Handler programs = wrap_handler(number, ours.sa_sigaction, [&](Handler handler) {
        ours.sa_sigaction = handler;
        result = next(number, action == nullptr ? nullptr : &ours, &before);
        return before.sa_sigaction;
    });
    before.sa_sigaction = programs;
    if (old != nullptr && result == 0) *old = before;
    return result;
})

INTERPOSE(void, abort, (), report_before_abort(); next())
// NOLINTNEXTLINE(*-reserved-identifier)
INTERPOSE(void, __assert_fail,
          (const char* text, const char* file, unsigned line, const char* function),
          report_before_abort();
          next(text, file, line, function))

}  // namespace farside::instrumentation
