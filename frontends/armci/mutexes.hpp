#pragma once

#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "job/symmetric/lock.hpp"

namespace farside::armci {

// Numbered locks on each rank. Every rank has a word for each of them, on which it waits.
class Mutexes {
  public:
    explicit Mutexes(job::Job& job) : job_(job), channel_(job.new_channel()) {}

    // Collective. `count` is this rank's. Throws if there is no room.
    void create(std::size_t count);
    // Collective.
    void destroy();

    // Any thread may call these.
    void lock(int mutex, int rank);
    void unlock(int mutex, int rank);

  private:
    std::size_t word_of(int mutex, int rank) const;
    void expect_created() const;

    job::Job& job_;
    job::Channel channel_;
    std::vector<std::size_t> counts_;  // by rank
    std::vector<std::size_t> blocks_;  // where each rank has its words
    std::mutex holders_mutex_;
    std::map<std::size_t, std::thread::id> holders_;  // by word
};

}  // namespace farside::armci
