#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "armci/memory/directory.hpp"

namespace farside::armci {

// Our operations on one rank that is not mapped here.
//
// ARMCI promises that operations on the same memory take effect in order. Messages keep their
// order anyway, but a large transfer is `loose`: it may overtake others, or be overtaken. So there
// is a fence wherever that could show, and nowhere else.
class Link {
  public:
    explicit Link(job::Channel channel) : channel_(std::move(channel)) {}

    struct Footprint {
        Extent extent;
        bool writes = false;
        bool loose = false;
    };
    rma::Ticket submit(rma::Work work, Footprint footprint);

    job::Channel& channel() { return channel_; }

  private:
    friend class Links;

    job::Channel channel_;
    std::mutex mutex_;
    // What has been touched since the last fence: by `loose`, and then by `writes`.
    std::array<std::array<Extent, 2>, 2> touched_{};
    bool listed_ = false;  // by Links, under its lock
};

// A link for each rank that has been used. Any thread may use it.
class Links {
  public:
    explicit Links(job::Job& job) : job_(job) {}

    struct Started {
        Link& link;
        rma::Ticket operation;
    };
    Started submit(int rank, rma::Work work, Link::Footprint footprint);

    // Earlier operations are complete at their target.
    void flush(int rank);
    void flush_all();

  private:
    Link& link_to(int rank);

    job::Job& job_;
    std::mutex mutex_;
    std::map<int, Link> links_;
    std::vector<Link*> busy_;  // perhaps
};

}  // namespace farside::armci
