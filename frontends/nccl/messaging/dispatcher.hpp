#pragma once

#include <cstdint>
#include <deque>
#include <mutex>

#include "rma/am/inbox.hpp"

namespace farside::nccl {

// One listener's or connection's messages, until it reads them.
using Box = rma::Inbox::Reader;

// Takes bundles apart, and puts their messages into the boxes that are open. It refuses a Call for
// any other box, and drops the rest.
class Dispatcher {
  public:
    rma::Inbox& inbox() { return inbox_; }
    void dispatch(ByteView bundle);
    // The caller with that box will get no Answer, so its Knocks are refused.
    void turn_away(std::uint64_t box);

  private:
    void answer_knock(ByteView text);

    rma::Inbox inbox_{256};
    std::mutex mutex_;
    std::deque<std::uint64_t> turned_away_;  // the latest
};

}  // namespace farside::nccl
