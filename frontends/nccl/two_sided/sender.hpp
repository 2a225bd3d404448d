#pragma once

#include "nccl/two_sided/connection.hpp"

namespace farside::nccl {

class Sender final : public Connection {
  public:
    Sender(Network& network, std::unique_ptr<Box> box, const RailSet& device, const Answer& answer);

    // Null if it has to wait for an offer, or for a free request.
    Request* start(os::Bytes data, int tag, const void* memory);

  private:
    struct Send : Request {
        std::size_t bytes = 0;
        bool started = false;
        const LocalRegion* source = nullptr;
        rma::Ticket put;  // unless it went in a message
    };
    struct OpenOffer : Offer {
        std::uint64_t number;
    };
    // A message that was sent ahead of its offer.
    struct Early {
        int tag;
        std::size_t bytes;
    };

    bool is_short(const Send& request) const {
        return request.bytes == 0 ||
               (request.bytes <= longest_eager_ && request.source->key.backing != Backing::device);
    }
    bool try_start(Send& request, os::Bytes data, int tag);
    void on_offer(const Offer& offer);

    Rights rights() const override { return Rights::read; }
    void let_go(const LocalRegion* region) override;
    void on_message(const Message& message) override;
    bool try_finish(Request& request, int* sizes) override;

    const std::size_t longest_eager_;
    std::shared_ptr<rma::RemoteRegion> words_;
    std::unordered_map<std::uint64_t, std::shared_ptr<rma::RemoteRegion>> destinations_;  // by id
    std::shared_ptr<rma::Stream> puts_ = link().new_stream();
    RequestPool<Send, most_buffers> sends_;
    recycled::Vector<OpenOffer> offers_;
    recycled::Vector<Early> early_;
    std::uint64_t offers_seen_ = 0;
    bool reaches_gpu_ = false;  // the receiver has registered a GPU's memory
};

}  // namespace farside::nccl
