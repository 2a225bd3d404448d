#include "launcher/rendezvous.hpp"

#include "os/net/message_socket.hpp"

namespace farside::launcher {

namespace protocol = job::launch;

static_assert(protocol::max_pes_per_fetch * protocol::files_per_pe <=
              os::max_descriptors_per_message);

Rendezvous::Rendezvous(int pes, bool crowded)
    : control_block_file_(job::HostControlBlock::create(pes, crowded)),
      control_block_(control_block_file_.fd(), pes),
      links_(static_cast<std::size_t>(pes)) {}

os::Fd Rendezvous::connect(int pe) {
    auto [ours, theirs] = os::make_message_socket_pair();
    links_[static_cast<std::size_t>(pe)].socket = std::move(ours);
    return std::move(theirs);
}

void Rendezvous::serve(int pe) {
    Link& from = links_[static_cast<std::size_t>(pe)];
    protocol::Request request;
    auto received = os::receive_message(from.socket.get(), protocol::bytes_of(request));
    if (!received) {
        from.socket = {};
        return;
    }
    std::vector<int> files;
    if (request.version == protocol::version) {  // otherwise the reply's version tells the PE
        switch (request.verb) {
            case protocol::Verb::join: {
                os::Pipe lifeline = os::make_pipe();
                lifelines_.push_back(std::move(lifeline.write_end));
                from.lifeline = std::move(lifeline.read_end);
                from.watch = {};
                files = {control_block_file_.fd(), from.lifeline.get()};
                break;
            }
            case protocol::Verb::publish:
                from.files = std::move(*received);
                if (!from.watch) from.watch = os::watch_victim_of(from.lifeline.get());
                break;
            case protocol::Verb::fetch:
                files = files_of(request.first, request.count);
                break;
            case protocol::Verb::job_is_ending:
                return;
        }
    }
    protocol::Reply reply{.pe = pe, .pes = control_block_.pes()};
    os::send_message(from.socket.get(), protocol::bytes_of(reply), files);
}

void Rendezvous::note_ended(int pe) {
    links_[static_cast<std::size_t>(pe)].watch = {};
    control_block_.record(pe).vanished = control_block_.record(pe).meetings.load();
}

std::vector<int> Rendezvous::files_of(int first, int count) const {
    std::vector<int> files;
    if (first < 0 || count < 0 || count > protocol::max_pes_per_fetch ||
        first > control_block_.pes() - count)
        return files;
    for (int pe = first; pe < first + count; ++pe) {
        if (link(pe).files.size() != protocol::files_per_pe) return {};
        for (const os::Fd& file : link(pe).files) files.push_back(file.get());
    }
    return files;
}

}  // namespace farside::launcher
