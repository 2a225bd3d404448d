#include "rma/batcher.hpp"

namespace farside::rma {

std::shared_ptr<Operation> Batcher::add(Stream& stream, RemoteRegion& region, const Record& record,
                                        void* result) {
    const bool alone = stream.backlog() == 0 && !stream.has_open_batches();
    auto operation = std::make_shared<Operation>();
    operation->region = region.shared_from_this();
    operation->batch.emplace(region.batch_room()).try_add(record, result);
    if (alone) {
        stream.add(operation);
    } else {
        stream.open_batch(operation);
        if (!std::exchange(stream.listed, true)) streams_.push_back(stream.shared_from_this());
        any_open_ = true;
    }
    initiator_.start_ready(stream);
    return operation;
}

void Batcher::close(Stream& stream) {
    stream.close_batches();
    initiator_.start_ready(stream);
}

bool Batcher::close_all() {
    if (streams_.empty()) return false;
    for (const std::shared_ptr<Stream>& stream : streams_) {
        close(*stream);
        stream->listed = false;
    }
    streams_.clear();
    any_open_ = false;
    return true;
}

}  // namespace farside::rma
