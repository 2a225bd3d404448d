#include "job/races/messenger.hpp"

#include "base/error.hpp"

namespace farside::job::races {
namespace {

// Each sender has a box. A team's are near a hash, and the watchdogs' near 0.
constexpr std::uint64_t first_box = std::uint64_t{1} << 32;

}  // namespace

Messenger::Messenger(Job& job, Handler handler)
    : job_(job), handler_(std::move(handler)), channel_(job.new_channel()) {
    job.network()->inbox().divert(first_box, static_cast<std::uint64_t>(job.pes()), this);
}

Messenger::~Messenger() { job_.network()->inbox().divert(0, 0, nullptr); }

void Messenger::deliver(std::uint64_t box, ByteView part) {
    parts_.deliver(box, part);
    while (const std::optional<Blob> bytes = parts_.try_take(box))
        dispatch(static_cast<int>(box - first_box), *bytes);
}

void Messenger::dispatch(int sender, ByteView bytes) {
    Message message{.sender = sender, .body = {}};
    Decoder decode(bytes, "message of the race detector");
    decode(message.topic, message.question);
    message.body = decode.take_rest();
    if (message.topic != Topic::answer) {
        handler_(message);
        return;
    }
    const std::scoped_lock lock(answers_mutex_);
    answers_[message.question].assign(message.body.begin(), message.body.end());
}

void Messenger::send(int pe, Topic topic, std::uint64_t question, ByteView body, bool urgent) {
    Blob bytes;
    bytes.reserve(sizeof topic + sizeof question + body.size());
    Encoder{bytes}(topic, question);
    bytes.insert(bytes.end(), body.begin(), body.end());
    if (pe == job_.pe()) {
        dispatch(pe, bytes);
        return;
    }
    const std::scoped_lock lock(send_mutex_);
    rma::Inbox::seal(bytes, sealed_);
    channel_.post_message(pe, first_box + static_cast<std::uint64_t>(job_.pe()), sealed_, urgent);
}

void Messenger::post(int pe, Topic topic, ByteView body, bool urgent) {
    send(pe, topic, 0, body, urgent);
}

void Messenger::flush() { channel_.flush(); }

Messenger::Question Messenger::ask(int pe, Topic topic, ByteView body) {
    const Question question{pe, ++questions_};
    send(pe, topic, question.number, body, true);
    return question;
}

// Not a Waiter's wait: while a service thread prepares the answer, the job would seem to be stuck.
Blob Messenger::await(Question question) {
    for (const Clock::time_point began = Clock::now();;) {
        const bool gone = job_.waiter().is_gone(question.pe);
        {
            const std::scoped_lock lock(answers_mutex_);
            if (auto answer = answers_.extract(question.number)) return std::move(answer.mapped());
        }
        job_.waiter().let_others_run();
        channel_.check();
        if (gone) {
            job_.waiter().allow_for_abort_status();
            throw Error("waits for PE {}, which has exited", question.pe);
        }
        if (Clock::now() - began < 2ms) {
            std::this_thread::yield();
        } else {
            std::this_thread::sleep_for(200us);
        }
    }
}

void Messenger::answer(const Message& question, std::function<Blob()> make) {
    answering_.post([this, pe = question.sender, number = question.question,
                     make = std::move(make)] { send(pe, Topic::answer, number, make(), true); });
}

}  // namespace farside::job::races
