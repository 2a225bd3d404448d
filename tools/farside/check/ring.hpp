#pragma once

#include <memory>
#include <vector>

#include "farside/check/json.hpp"
#include "job/bootstrap/process_manager.hpp"

namespace farside::check {

// The hosts of a job, each of which tests the way to the next. They talk only through the launcher,
// since the network may be what is broken. A host's first process speaks for it. If there is only
// one host, its first two processes stand for two.
class Ring {
  public:
    // Throws unless a launcher has started several processes.
    Ring();
    Ring(const Ring&) = delete;
    Ring& operator=(const Ring&) = delete;
    ~Ring();

    bool takes_part() const { return place_ < members_.size(); }
    std::size_t place() const { return place_; }
    std::size_t next() const { return (place_ + 1) % members_.size(); }
    std::size_t previous() const { return (place_ + members_.size() - 1) % members_.size(); }

    // The rest is collective, also for those that take no part.

    // Returns the next host's value, or null.
    Json pass(const Json& mine);
    // The first host gets all of them.
    std::vector<Json> gather(const Json& mine);
    // Runs it while neither neighbour does, so that no host sends and receives at once.
    void take_turn(const std::function<void()>& work);

  private:
    int post(const Json& mine);
    Json get(std::size_t place, int posting);

    std::unique_ptr<job::ProcessManager> launcher_;
    std::vector<int> members_;
    std::size_t place_ = 0;
};

}  // namespace farside::check
