#include "rma/stream.hpp"

#include <gtest/gtest.h>

namespace farside::rma {
namespace {

// One thread's transfer joins the stream just after another has made a small put and a fence.
TEST(Streams, AFenceCoversABatchThatIsStillOpen) {
    const auto stream = std::make_shared<Stream>(Stream::Fencing::each_peer);
    const auto small_put = std::make_shared<Operation>();
    const auto bystander = std::make_shared<Operation>();
    const auto after_the_fence = std::make_shared<Operation>();
    small_put->is_batch = true;

    stream->batches().open(small_put.get(), small_put);
    stream->fence();
    stream->add(bystander);
    stream->add(stream->batches().take_all().at(0));
    stream->batches().settle();
    stream->add(after_the_fence);

    for (const auto& expected : {bystander, small_put, after_the_fence}) {
        ASSERT_EQ(stream->next_ready(), expected);
        EXPECT_EQ(stream->next_ready(), nullptr);
        stream->on_done(*expected);
        expected->done = true;
        expected->stream.reset();
    }
}

}  // namespace
}  // namespace farside::rma
