#include "operation.hpp"

#include "rma/work_list.hpp"

namespace farside::sim {
namespace {

using rma::Layout;
using rma::Work;

constexpr std::uint64_t increment = 1'000'003;

// What its far bytes hold at first, and what the first of two puts writes.
std::uint64_t before(std::uint64_t stamp) { return ~stamp; }
std::uint64_t overwritten(std::uint64_t stamp) { return stamp * 3; }

std::span<double> doubles_in(os::Bytes bytes) {
    return {reinterpret_cast<double*>(bytes.data()), bytes.size() / sizeof(double)};
}

bool all_are(os::Bytes bytes, std::initializer_list<double> values) {
    return std::ranges::all_of(doubles_in(bytes),
                               [&](double each) { return std::ranges::count(values, each) != 0; });
}

}  // namespace

Blob ExpectedNotice::text_of(std::uint64_t stamp, std::size_t bytes) {
    Blob text(sizeof stamp + bytes);
    paint(text, stamp);
    std::memcpy(text.data(), &stamp, sizeof stamp);
    return text;
}

void ExpectedNotice::check_arrival(const Event& event) {
    if (std::exchange(has_come, true) || !may_come)
        throw Violation("the notification of the {} has come twice, or after its end", name);
    if (event.peer != sender || event.bytes != text)
        throw Violation("the notification of the {} has a wrong sender or text", name);
    if (data_is_there && !data_is_there())
        throw Violation("the notification of the {} has overtaken its data", name);
}

bool Operation::start(World& world, Arena& arena, Kind kind, std::size_t bytes, const Way& way,
                      Window& window) {
    kind_ = kind;
    window_ = &window;
    stamp_ = world.random();
    bytes_ = kind == Kind::fetch_add ? 8 : bytes;
    if (kind == Kind::accumulate || kind == Kind::put_signal) bytes_ = align_up(bytes, 8);
    far_ = window.take(bytes_ + (kind == Kind::put_signal ? 8 : 0));
    if (far_.empty()) return false;
    near_ = arena.take(bytes_ * (kind == Kind::fenced_puts ? 3 : 1));
    constexpr std::array names{"put",          "get",         "listed put", "listed get",
                               "fetch-add",    "accumulate",  "put-signal", "fenced puts",
                               "notified put", "notified get"};
    name_ = fmt::format("{} of {} bytes at {} on host {}", names.at(static_cast<std::size_t>(kind)),
                        bytes_, offset(), window.host);

    paint(near_.first(bytes_), stamp_);
    if (window.region) {
        paint(far_, before(stamp_));
        if (kind == Kind::accumulate) std::ranges::fill(doubles_in(far_), 1.0);
        if (kind == Kind::put_signal) std::ranges::fill(far_.last(8), std::byte{0});
        if (kind == Kind::fetch_add) std::ranges::fill(far_, std::byte{0});
    }
    if (kind == Kind::accumulate) std::ranges::fill(doubles_in(near_), 1.0);
    if (kind >= Kind::notified_put) {
        submit_with_notice(world, way);
    } else {
        submit(world, way.stream, *way.remotes[0]);
    }
    return true;
}

void Operation::submit_with_notice(World& world, const Way& way) {
    const bool write = kind_ == Kind::notified_put;
    rma::WorkList list(write);
    const std::size_t regions = 1 + world.below(2);
    for (const Piece& piece : cut_into_pieces(world))
        list.add(*way.remotes.at(world.below(regions)), piece);
    const auto data_is_there = [write, window = window_, near = near_, far = far_, stamp = stamp_] {
        return write ? !window->region || is_painted(far, stamp) : is_painted(near, before(stamp));
    };
    notice_ = &(way.notices[stamp_] = {
                    name_, way.sender,
                    ExpectedNotice::text_of(
                        stamp_, world.below(world.one_of<std::size_t>({30, 30, 20'000}))),
                    data_is_there});
    tickets_.push_back(way.stream.submit_all(
        std::move(list).finish(rma::Notice(way.remotes[0]->peer(), notice_->text))));
}

void Operation::finish_notice(const Status& failure) const {
    notice_->data_is_there = nullptr;
    notice_->may_come = in_doubt_;
    // A process that ends may take a last one, and never read it.
    if (failure.ok() && !notice_->has_come && window_->region)
        throw Violation("the {} has ended without its notification", name_);
    if (failure.fault == Fault::cancelled && notice_->has_come)
        throw Violation("the {} has notified, though it was cancelled", name_);
}

void Operation::submit(World& world, rma::Stream& stream, rma::RemoteRegion& remote) {
    const auto whole = [&](std::size_t part) {
        return Layout(Piece{&near_[part * bytes_], offset(), bytes_});
    };
    const Atomic add{AtomicOp::add, 8, increment};
    Work work = Work::transfer(remote, kind_ != Kind::get && kind_ != Kind::listed_get, whole(0));
    if (kind_ == Kind::listed_put || kind_ == Kind::listed_get)
        work.layout = Layout(cut_into_pieces(world));
    if (kind_ == Kind::fetch_add) work = Work::atomic({&remote, offset(), add, near_.data()});
    if (kind_ == Kind::put_signal) work.update = {&remote, offset() + bytes_, add, nullptr};
    if (kind_ == Kind::accumulate) {
        work.factor = {Factor::Type::real_double};
        constexpr double two = 2;
        std::memcpy(work.factor->value.data(), &two, sizeof two);
    }
    if (kind_ == Kind::fenced_puts) {
        paint(near_.subspan(bytes_, bytes_), overwritten(stamp_));
        tickets_.push_back(stream.submit(Work::put(remote, whole(1))));
        stream.fence();
    }
    // These have a path of their own.
    if (kind_ == Kind::put) {
        tickets_.push_back(stream.put(remote, offset(), near_.data(), bytes_));
    } else if (kind_ == Kind::get) {
        tickets_.push_back(stream.get(remote, offset(), near_.data(), bytes_));
    } else {
        tickets_.push_back(stream.submit(std::move(work)));
    }
    if (kind_ == Kind::fenced_puts) {
        stream.fence();
        tickets_.push_back(stream.submit(Work::get(remote, whole(2))));
    }
}

// Long and short ones, so that they take different protocols.
std::vector<Piece> Operation::cut_into_pieces(World& world) const {
    std::vector<Piece> pieces;
    for (std::size_t at = 0; at < bytes_; at += pieces.back().bytes) {
        const auto longest = world.one_of<std::size_t>({8, 300, 5000, 60'000});
        pieces.push_back(
            {&near_[at], offset() + at, std::min(bytes_ - at, 1 + world.below(longest))});
    }
    if (world.one_in(2)) std::ranges::reverse(pieces);
    return pieces;
}

std::uint64_t Operation::word() const {
    std::uint64_t value = 0;
    std::memcpy(&value, far_.last(8).data(), 8);
    return value;
}

void Operation::check_signal() const {
    if (kind_ == Kind::put_signal && window_->region && word() != 0 &&
        !is_painted(far_.first(bytes_), stamp_))
        throw Violation("the signal of the {} has overtaken its data", name_);
}

bool Operation::has_right_bytes() const {
    const bool there = window_->region != nullptr;
    switch (kind_) {
        case Kind::get:
        case Kind::listed_get:
        case Kind::notified_get:
            return is_painted(near_, before(stamp_));
        case Kind::fetch_add:
            return std::ranges::count(near_, std::byte{0}) == 8 && (!there || word() == increment);
        case Kind::accumulate:
            return !there || all_are(far_, {3});
        case Kind::put_signal:
            return !there || (word() == increment && is_painted(far_.first(bytes_), stamp_));
        case Kind::fenced_puts:
            return is_painted(near_.last(bytes_), stamp_) && (!there || is_painted(far_, stamp_));
        default:
            return !there || is_painted(far_, stamp_);
    }
}

Status Operation::finish(Arena& arena, const rma::Stream& stream) {
    Status failure;
    for (const rma::Ticket ticket : tickets_) {
        const Status status = stream.outcome_of(ticket.id());
        const bool in_doubt = status.message.find("may yet take effect") != std::string::npos;
        if (failure.ok() || in_doubt) failure = status;
        in_doubt_ = in_doubt_ || in_doubt;
    }
    check_signal();
    if (notice_ != nullptr) finish_notice(failure);
    if (failure.fault == Fault::cancelled && kind_ == Kind::put_signal && window_->region &&
        word() != 0)
        throw Violation("the {} has signalled, though it was cancelled", name_);
    if (failure.ok() && !has_right_bytes())
        throw Violation("the {} has ended with wrong bytes", name_);
    check_aftermath();
    arena.seal(near_, "the local buffer of the " + name_ + ", which had ended");
    if (!in_doubt_ && window_->region)
        arena.seal(far_, "the target of the " + name_ + ", which had ended");
    return failure;
}

void Operation::abandon(Arena& arena) const {
    if (notice_ != nullptr) notice_->data_is_there = nullptr;
    arena.seal(near_, "the local buffer of the " + name_ + ", whose process had ended");
}

void Operation::check_aftermath() const {
    if (!window_->region) return;
    const bool has_word = kind_ == Kind::fetch_add || kind_ == Kind::put_signal;
    if ((has_word && word() != 0 && word() != increment) ||
        (kind_ == Kind::accumulate && !all_are(far_, {1, 3}))) {
        throw Violation("the {} was applied twice", name_);
    }
    if (Arena::starts_as_sealed(far_))
        throw Violation("the source of the {} was read after its end", name_);
}

}  // namespace farside::sim
