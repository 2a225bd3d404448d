#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "rma/initiator.hpp"

namespace farside::rma {

// Opens and closes the streams' batches, under the engine's lock. A record joins an open one
// without that lock, in Stream::try_batch.
//
// An operation on an idle stream leaves at once. Others wait for company until their batch is full,
// until anything else happens on their stream, or until the engine next makes progress.
class Batcher {
  public:
    explicit Batcher(Initiator& initiator) : initiator_(initiator) {}

    // Returns the batch that the record has joined.
    std::shared_ptr<Operation> add(Stream& stream, RemoteRegion& region, const Record& record,
                                   void* result);
    void close(Stream& stream);
    // Returns whether there were any.
    bool close_all();

    // Needs no lock.
    bool any_open() const { return any_open_.load(); }

  private:
    Initiator& initiator_;
    std::vector<std::shared_ptr<Stream>> streams_;  // each that may have an open batch, once
    std::atomic<bool> any_open_ = false;
};

}  // namespace farside::rma
