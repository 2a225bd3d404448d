#include "operation.hpp"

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

bool Operation::start(World& world, Arena& arena, Kind kind, std::size_t bytes, rma::Stream& stream,
                      rma::RemoteRegion& remote, Window& window) {
    kind_ = kind;
    window_ = &window;
    stamp_ = world.random();
    bytes_ = kind == Kind::fetch_add ? 8 : bytes;
    if (kind == Kind::accumulate || kind == Kind::put_signal) bytes_ = align_up(bytes, 8);
    far_ = window.take(bytes_ + (kind == Kind::put_signal ? 8 : 0));
    if (far_.empty()) return false;
    near_ = arena.take(bytes_ * (kind == Kind::fenced_puts ? 3 : 1));
    constexpr std::array names{"put",       "get",        "listed put", "listed get",
                               "fetch-add", "accumulate", "put-signal", "fenced puts"};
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
    submit(world, stream, remote);
    return true;
}

void Operation::submit(World& world, rma::Stream& stream, rma::RemoteRegion& remote) {
    const auto whole = [&](std::size_t part) {
        return Layout(Piece{&near_[part * bytes_], offset(), bytes_});
    };
    const Atomic add{AtomicOp::add, 8, increment};
    Work work = Work::transfer(remote, kind_ != Kind::get && kind_ != Kind::listed_get, whole(0));
    if (kind_ == Kind::listed_put || kind_ == Kind::listed_get)
        work.layout = cut_into_pieces(world);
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
Layout Operation::cut_into_pieces(World& world) const {
    std::vector<Piece> pieces;
    for (std::size_t at = 0; at < bytes_; at += pieces.back().bytes) {
        const auto longest = world.one_of<std::size_t>({8, 300, 5000, 60'000});
        pieces.push_back(
            {&near_[at], offset() + at, std::min(bytes_ - at, 1 + world.below(longest))});
    }
    if (world.one_in(2)) std::ranges::reverse(pieces);
    return Layout(pieces);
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
    if (failure.ok() && !has_right_bytes())
        throw Violation("the {} has ended with wrong bytes", name_);
    check_aftermath();
    arena.seal(near_, "the local buffer of the " + name_ + ", which had ended");
    if (!in_doubt_ && window_->region)
        arena.seal(far_, "the target of the " + name_ + ", which had ended");
    return failure;
}

void Operation::abandon(Arena& arena) const {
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
