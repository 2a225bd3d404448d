#include "job/bootstrap/unique_id.hpp"

#include <map>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "os/identity.hpp"
#include "os/net/tcp.hpp"
#include "os/threads.hpp"

namespace farside::job {
namespace {

constexpr std::size_t longest_part = MiB;
constexpr const char* interface_variable = "NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME";

struct UniqueId {
    static constexpr Envelope envelope{"FSU", 1, "unique id"};

    Blob address;
    std::uint64_t secret = 0;

    static void fields(auto& self, auto& codec) { codec(self.address, self.secret); }
};

struct Arrival {
    std::uint64_t secret = 0;
    std::int32_t pe = 0;
    std::int32_t pes = 0;
};

// What the introducer sends each PE after a round.
struct Round {
    std::string failure;
    std::vector<Blob> parts;

    static void fields(auto& self, auto& codec) { codec(self.failure, self.parts); }
};

// PEs may start a long way apart.
Clock::time_point deadline_for_others(Clock::duration timeout) {
    return Clock::now() + (30 * timeout);
}

class Introducer {
  public:
    Introducer(std::uint64_t secret, Clock::duration timeout)
        : secret_(secret), timeout_(timeout) {}

    void run(std::unique_ptr<os::TcpListener> listener) {
        try {
            admit_all(*listener);
            listener.reset();
            for (;;) tell_all({"", hear_all()});
        } catch (const Error& error) {
            tell_all({error.what(), {}});
        }
    }

  private:
    void admit_all(const os::TcpListener& listener) {
        Clock::time_point deadline = Clock::time_point::max();
        for (int pes = 0; pes == 0 || std::ssize(links_) < pes;) {
            std::optional<os::TcpLink> link = listener.accept(deadline);
            if (!link) {
                throw Error(
                    "only {} of the {} PEs have come; start the rest with the same unique id",
                    links_.size(), pes);
            }
            Arrival arrival;
            const std::optional<Blob> text = link->receive(sizeof arrival, Clock::now() + timeout_);
            if (text && text->size() == sizeof arrival)
                std::memcpy(&arrival, text->data(), sizeof arrival);
            if (arrival.secret != secret_) continue;

            const bool repeats = links_.contains(arrival.pe);
            links_.emplace(arrival.pe, std::move(*link));
            if (pes == 0) deadline = deadline_for_others(timeout_);
            if (pes == 0) pes = arrival.pes;
            if (repeats) throw Error("two PEs have rank {}; give each its own", arrival.pe);
            if (arrival.pes != pes)
                throw Error("one PE counts {} ranks, and another {}; give all the same", pes,
                            arrival.pes);
        }
    }

    // A PE closes its link when it finalizes, which is how this ends.
    std::vector<Blob> hear_all() const {
        std::vector<Blob> parts;
        for (const auto& [pe, link] : links_) {
            std::optional<Blob> part = link.receive(longest_part, Clock::time_point::max());
            if (!part) throw Error("PE {} left during start-up", pe);
            parts.push_back(std::move(*part));
        }
        return parts;
    }

    void tell_all(const Round& round) const {
        Blob text;
        Encoder{text}(round);
        for (const auto& [pe, link] : links_) link.send(text, Clock::now() + timeout_);
    }

    std::uint64_t secret_;
    Clock::duration timeout_;
    std::multimap<int, os::TcpLink> links_;
};

os::TcpLink call(const UniqueId& id, Clock::duration timeout) {
    try {
        return os::TcpLink::connect(id.address, Clock::now() + timeout);
    } catch (const Error& error) {
        throw Error(Fault::unreachable,
                    "{}; a unique id serves one start while its maker lives, on the interface that "
                    "{} names there",
                    error.what(), interface_variable);
    }
}

class ByUniqueId final : public Gathering {
  public:
    ByUniqueId(const UniqueId& id, int pe, int pes, Clock::duration timeout)
        : Gathering(pe, pes), timeout_(timeout), link_(call(id, timeout)) {
        const Arrival arrival{id.secret, pe, pes};
        link_.send(std::as_bytes(std::span(&arrival, 1)), Clock::now() + timeout);
    }

    // There is no launcher. The watchdogs end the others.
    void abort(int /*status*/) noexcept override {}

  private:
    std::vector<Blob> gather(ByteView mine) override {
        link_.send(mine, Clock::now() + timeout_);
        // A little longer than the introducer, which knows who is missing.
        const std::optional<Blob> text =
            link_.receive(GiB, deadline_for_others(timeout_) + timeout_);
        if (!text)
            throw Error(Fault::unreachable,
                        "the unique id's maker has ended, or a PE has stopped, during start-up");
        Round round;
        Decoder(*text, "answer of the unique id's maker")(round);
        if (std::ssize(round.parts) != pes()) throw Error("{}", round.failure);
        return std::move(round.parts);
    }

    Clock::duration timeout_;
    os::TcpLink link_;
};

}  // namespace

Blob make_unique_id(const Settings& settings) {
    std::unique_ptr<os::TcpListener> listener;
    try {
        listener = std::make_unique<os::TcpListener>(settings.start_up_interface, settings.ports);
    } catch (const Error& error) {
        throw Error(error.fault(), "{}, and {}", error.what(), interface_variable);
    }
    const UniqueId id{listener->address(), os::random_number()};
    Blob body;
    Encoder{body}(id);
    body.resize(unique_id_bytes - UniqueId::envelope.seal({}).size());

    const auto handed = std::make_shared<std::unique_ptr<os::TcpListener>>(std::move(listener));
    os::start_service_thread([handed, secret = id.secret, timeout = settings.timeout] {
        Introducer(secret, timeout).run(std::move(*handed));
    }).detach();
    return UniqueId::envelope.seal(body);
}

std::unique_ptr<ProcessManager> use_unique_id(ByteView id, int pe, int pes,
                                              const Settings& settings) {
    if (pe < 0 || pe >= pes) throw Error("rank {} is not one of {}; ranks count from 0", pe, pes);
    UniqueId opened;
    Decoder(UniqueId::envelope.open(id), UniqueId::envelope.what)(opened);
    return std::make_unique<ByUniqueId>(opened, pe, pes, settings.timeout);
}

}  // namespace farside::job
