// Operations that may span regions, or end with a notification.

#include "cxx/pages.hpp"
#include "cxx/recording.hpp"

namespace farside {

Completion detail::start(const Stream& stream, std::vector<rma::Work> works) {
    const auto describe = [&](Recorder::Call& call) {
        for (const rma::Work& work : works) {
            call.peer = work.peer().name();
            call.bytes += work.layout.bytes() + (work.notice ? work.notice->text.size() : 0);
        }
    };
    std::string_view name = "notify";
    if (!works.empty() && works[0].region != nullptr) name = works[0].write ? "put" : "get";
    if (!works.empty() && works[0].update) name = works[0].write ? "put_signal" : "atomic";
    std::shared_ptr<void> held = shared(stream).hold();
    const rma::Ticket ticket =
        recorded(name, describe, [&] { return inside(stream).submit_all(std::move(works)); });
    return Access::completion(std::move(held), ticket);
}

namespace {

using detail::inside;

// What `make_list` throws goes to the completion.
template <typename MakeList>
Completion start_list(const Stream& stream, rma::Peer& peer, Notification notification,
                      MakeList make_list) {
    Result<std::vector<rma::Work>> works = detail::attempt([&] {
        std::optional<rma::Notice> notice;
        if (notification) notice.emplace(peer, *notification);
        return make_list().finish(std::move(notice));
    });
    if (works.ok()) return detail::start(stream, std::move(works).value());
    std::shared_ptr<void> held = detail::shared(stream).hold();
    return detail::Access::completion(std::move(held), inside(stream).refuse(works.status()));
}

Completion start_pieces(const Stream& stream, bool write, const RemoteRegion& region,
                        std::span<const Piece> pieces, ByteView notification) {
    return start_list(stream, inside(region).peer(), notification, [&] {
        rma::WorkList list(write);
        for (const Piece& each : pieces) list.add(inside(region), each);
        return list;
    });
}

}  // namespace

Completion Stream::put(const RemoteRegion& to, std::span<const Piece> pieces,
                       std::span<const std::byte> notification) const {
    return start_pieces(*this, true, to, pieces, notification);
}

Completion Stream::get(const RemoteRegion& from, std::span<const Piece> pieces,
                       std::span<const std::byte> notification) const {
    return start_pieces(*this, false, from, pieces, notification);
}

Completion Stream::put(const RemotePages& to, PageIndices to_indices, const LocalPages& from,
                       PageIndices from_indices, Notification notification) const {
    return start_list(*this, detail::owner_of(to), notification,
                      [&] { return detail::list_pages(true, to, to_indices, from, from_indices); });
}

Completion Stream::get(const RemotePages& from, PageIndices from_indices, const LocalPages& to,
                       PageIndices to_indices, Notification notification) const {
    return start_list(*this, detail::owner_of(from), notification, [&] {
        return detail::list_pages(false, from, from_indices, to, to_indices);
    });
}

Completion Stream::notify(const Peer& peer, std::span<const std::byte> notification) const {
    return start_list(*this, inside(peer), notification, [] { return rma::WorkList(true); });
}

}  // namespace farside
