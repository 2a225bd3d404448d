#pragma once

#include <functional>
#include <thread>

#include "doubles/efa/control.hpp"
#include "frontends/cxx/on_gpu.hpp"

namespace farside {

class OnEfa : public Pair {
  protected:
    void TearDown() override { efa::set(usual_); }

    static void control(const std::function<void(efa::Controls&)>& change) {
        efa::Controls controls = efa::controls();
        change(controls);
        efa::set(controls);
    }

    static bool comes_true(const std::function<bool()>& condition) {
        for (const Deadline end = soon(); !condition(); std::this_thread::sleep_for(1ms)) {
            if (std::chrono::steady_clock::now() > end) return false;
        }
        return true;
    }

    static std::size_t registrations() { return efa::total(efa::counts().registrations); }

  private:
    const efa::Controls usual_ = efa::controls();
};

}  // namespace farside
