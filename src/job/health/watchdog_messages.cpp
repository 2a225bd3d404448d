#include "job/health/watchdog_messages.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "rma/engine.hpp"

namespace farside::job {
namespace {

// A team's boxes are near its name, which is a hash. All messages share one box, so each must fit
// in one message. Answers come in parts, and have a box for each sender.
constexpr std::uint64_t common_box = 0;
std::uint64_t answer_box(int sender) { return static_cast<std::uint64_t>(sender) + 1; }
constexpr std::size_t longest_text = 360;

}  // namespace

WatchdogMessages::WatchdogMessages(Network& network, int pe)
    : network_(network), pe_(pe), stream_(network.engine().new_stream()) {
    // A PE that answers a survey must still look stuck to it.
    stream_->move_to_background();
}

rma::Ticket WatchdogMessages::post(int pe, std::uint64_t box, ByteView bytes) const {
    Blob sealed;
    rma::Inbox::seal(bytes, sealed);
    try {
        const rma::Ticket posted = stream_->post_message(
            network_.segment(pe, SymmetricMemory::heap_segment), box, sealed, true);
        stream_->begin_flush();
        return posted;
    } catch (const Error&) {
        return {};  // whoever needs that PE reports it
    }
}

void WatchdogMessages::send(std::span<const int> pes, WatchdogMessage message,
                            Clock::duration patience) const {
    message.sender = pe_;
    message.text.resize(std::min(message.text.size(), longest_text));
    Blob bytes;
    Encoder{bytes}(message);
    std::vector<rma::Ticket> posted;
    posted.reserve(pes.size());
    for (const int pe : pes) posted.push_back(post(pe, common_box, bytes));
    network_.engine().wait([&] { return std::ranges::all_of(posted, &rma::Ticket::done); },
                           Clock::now() + patience);
}

std::optional<WatchdogMessage> WatchdogMessages::take() const {
    const std::optional<Blob> bytes = network_.inbox().try_take(common_box);
    if (!bytes) return std::nullopt;
    WatchdogMessage message;
    Decoder{*bytes, "notice of another PE"}(message);
    return message;
}

void WatchdogMessages::answer(const WatchdogMessage& question,
                              const std::vector<Activity>& activities) const {
    Blob bytes;
    Encoder{bytes}(question.number, activities);
    post(question.sender, answer_box(pe_), bytes);
}

std::optional<std::vector<Activity>> WatchdogMessages::take_answer(int pe,
                                                                   std::uint64_t question) const {
    while (const std::optional<Blob> bytes = network_.inbox().try_take(answer_box(pe))) {
        std::uint64_t number = 0;
        std::vector<Activity> activities;
        Decoder{*bytes, "answer of another PE"}(number, activities);
        if (number == question) return activities;
    }
    return std::nullopt;
}

}  // namespace farside::job
