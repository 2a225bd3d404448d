#pragma once

#include <cstdlib>
#include <memory>
#include <vector>

#include "base/codec.hpp"

namespace farside::job {

// A cluster's launcher, as its processes see it. An MPI library may be using it too.
class ProcessManager {
  public:
    ProcessManager() = default;
    ProcessManager(const ProcessManager&) = delete;
    ProcessManager& operator=(const ProcessManager&) = delete;
    virtual ~ProcessManager() = default;

    // Whether one started this process, by the environment.
    static bool offered() { return offers_pmix() || std::getenv("PMI_FD") != nullptr; }
    static std::unique_ptr<ProcessManager> connect() {
        return offers_pmix() ? connect_pmix() : connect_pmi1();
    }

    virtual int pe() const = 0;
    // Collective. Everyone's bytes, by PE.
    virtual std::vector<Blob> all_gather(ByteView mine) = 0;
    // Ends every process, perhaps before it returns.
    virtual void abort(int status) noexcept = 0;
    // Says that our exit is no failure.
    virtual void leave() noexcept = 0;

  private:
    static bool offers_pmix() { return std::getenv("PMIX_RANK") != nullptr; }
    static std::unique_ptr<ProcessManager> connect_pmix();
    static std::unique_ptr<ProcessManager> connect_pmi1();
};

}  // namespace farside::job
