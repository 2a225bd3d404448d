#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <optional>

#include "job/job.hpp"
#include "job/races/task_thread.hpp"

namespace farside::job::races {

enum class Topic : std::uint8_t { answer, access, site, report, drain };

// Carries the race detector's messages and questions between PEs, mapped or not, as active
// messages. Those from one PE to another are handled in order. Any thread may use it.
class Messenger final : rma::AmHandler {
  public:
    struct Message {
        int sender = 0;
        Topic topic = Topic::answer;
        std::uint64_t question = 0;  // 0 if no answer is wanted
        ByteView body;
    };
    // It runs under a worker's lock, so it must not wait or send. It may call answer().
    using Handler = std::function<void(const Message&)>;

    Messenger(Job& job, Handler handler);
    Messenger(const Messenger&) = delete;
    Messenger& operator=(const Messenger&) = delete;
    ~Messenger();

    // An `urgent` one leaves at once, and the others in a moment.
    void post(int pe, Topic topic, ByteView body, bool urgent = false);
    // Returns once all that was posted has been handled.
    void flush();

    struct Question {
        int pe;
        std::uint64_t number;
    };
    Question ask(int pe, Topic topic, ByteView body);
    Blob await(Question question);
    // Another thread makes the answer and sends it.
    void answer(const Message& question, std::function<Blob()> make);

  private:
    void deliver(std::uint64_t box, ByteView part) override;
    bool acks_may_wait() const override { return true; }
    void dispatch(int sender, ByteView bytes);
    void send(int pe, Topic topic, std::uint64_t question, ByteView body, bool urgent);

    Job& job_;
    Handler handler_;
    Channel channel_;
    rma::Inbox parts_;

    std::mutex send_mutex_;
    Blob sealed_;
    std::atomic<std::uint64_t> questions_ = 0;
    std::mutex answers_mutex_;
    std::map<std::uint64_t, Blob> answers_;
    TaskThread answering_;
};

}  // namespace farside::job::races
