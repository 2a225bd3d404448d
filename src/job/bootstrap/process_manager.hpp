#pragma once

#include <cstdlib>
#include <functional>
#include <memory>
#include <utility>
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
    virtual int pes() const = 0;
    // In order. Those that the launcher has put on our node, or all if it does not say.
    virtual std::vector<int> pes_on_node() = 0;

    // Collective. Publishes some bytes, unless they are empty, and returns a name for get().
    int post(ByteView mine);
    virtual Blob get(int pe, int posting) = 0;
    // Whether get() goes on working after start-up, in any thread.
    virtual bool answers_later() const = 0;

    // Adds to `earlier` the value of the PEs that follow its own.
    using Merge = std::function<void(Blob& earlier, ByteView later)>;
    // Collective. Merges everyone's bytes up a tree, so that nobody reads more than a few values.
    // Returns the posting in which PE 0 has the result.
    int reduce(Blob mine, const Merge& merge);

    // Ends every process, perhaps before it returns.
    virtual void abort(int status) noexcept = 0;
    // Says that our exit is no failure.
    virtual void leave() noexcept = 0;

  protected:
    std::vector<int> all_pes() const;

  private:
    virtual void put(int posting, ByteView mine) = 0;
    virtual void fence() = 0;

    static bool offers_pmix() { return std::getenv("PMIX_RANK") != nullptr; }
    static std::unique_ptr<ProcessManager> connect_pmix();
    static std::unique_ptr<ProcessManager> connect_pmi1();

    int postings_ = 0;
};

// One in which every PE gets every posting at once.
class Gathering : public ProcessManager {
  public:
    int pe() const final { return pe_; }
    int pes() const final { return pes_; }
    std::vector<int> pes_on_node() final { return all_pes(); }
    Blob get(int pe, int posting) final {
        return gathered_.at(static_cast<std::size_t>(posting)).at(static_cast<std::size_t>(pe));
    }
    bool answers_later() const final { return true; }
    void leave() noexcept final {}

  protected:
    Gathering(int pe, int pes) : pe_(pe), pes_(pes) {}

  private:
    // Collective. Returns every PE's bytes.
    virtual std::vector<Blob> gather(ByteView mine) = 0;

    void put(int /*posting*/, ByteView mine) final { mine_.assign(mine.begin(), mine.end()); }
    void fence() final { gathered_.push_back(gather(std::exchange(mine_, {}))); }

    int pe_;
    int pes_;
    Blob mine_;
    std::vector<std::vector<Blob>> gathered_;
};

}  // namespace farside::job
