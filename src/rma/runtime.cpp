#include "rma/runtime.hpp"

#include <thread>

#include "os/identity.hpp"

namespace farside::rma {
namespace {

class ProcessRuntime final : public Runtime {
  public:
    Clock::time_point now() override { return Clock::now(); }
    std::uint64_t random() override { return os::random_number(); }
    void pause(Clock::duration time) override {
        if (time == Clock::duration::zero()) {
            std::this_thread::yield();
        } else {
            std::this_thread::sleep_for(time);
        }
    }
    bool has_threads() const override { return true; }
    bool has_machine() const override { return true; }
};

}  // namespace

Runtime& Runtime::of_process() {
    static constinit ProcessRuntime runtime;
    return runtime;
}

}  // namespace farside::rma
