#include "job/notices.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "rma/engine.hpp"

namespace farside::job {
namespace {

// A team's boxes are near its name, which is a hash. All notices share one box, so each must fit in
// one message. Answers come in parts, and have a box for each sender.
constexpr std::uint64_t notice_box = 0;
std::uint64_t answer_box(int sender) { return static_cast<std::uint64_t>(sender) + 1; }
constexpr std::size_t longest_text = 360;

}  // namespace

Notices::Notices(Network& network, int pe)
    : network_(network), pe_(pe), stream_(network.engine().new_stream()) {
    // A PE that answers a survey must still look stuck to it.
    stream_->move_to_background();
}

rma::Ticket Notices::post(int pe, std::uint64_t box, ByteView letter) const {
    Blob sealed;
    rma::Inbox::seal(letter, sealed);
    try {
        const rma::Ticket posted = stream_->post_message(
            network_.segment(pe, SymmetricMemory::heap_segment), box, sealed, true);
        stream_->begin_flush();
        return posted;
    } catch (const Error&) {
        return {};  // whoever needs that PE reports it
    }
}

void Notices::send(std::span<const int> pes, Notice notice, Clock::duration patience) const {
    notice.sender = pe_;
    notice.text.resize(std::min(notice.text.size(), longest_text));
    Blob letter;
    Encoder{letter}(notice);
    std::vector<rma::Ticket> posted;
    posted.reserve(pes.size());
    for (const int pe : pes) posted.push_back(post(pe, notice_box, letter));
    network_.engine().wait([&] { return std::ranges::all_of(posted, &rma::Ticket::done); },
                           Clock::now() + patience);
}

std::optional<Notice> Notices::take() const {
    const std::optional<Blob> letter = network_.inbox().try_take(notice_box);
    if (!letter) return std::nullopt;
    Notice notice;
    Decoder{*letter, "notice of another PE"}(notice);
    return notice;
}

void Notices::answer(const Notice& question, const std::vector<Activity>& activities) const {
    Blob letter;
    Encoder{letter}(question.number, activities);
    post(question.sender, answer_box(pe_), letter);
}

std::optional<std::vector<Activity>> Notices::take_answer(int pe, std::uint64_t question) const {
    while (const std::optional<Blob> letter = network_.inbox().try_take(answer_box(pe))) {
        std::uint64_t number = 0;
        std::vector<Activity> activities;
        Decoder{*letter, "answer of another PE"}(number, activities);
        if (number == question) return activities;
    }
    return std::nullopt;
}

}  // namespace farside::job
