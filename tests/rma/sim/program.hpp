#pragma once

#include <list>

#include "operation.hpp"
#include "process.hpp"

namespace farside::sim {

class Program;

// What all programs of one run share.
struct Cluster {
    Cluster(World& its_world, const Rules& rules, Clock::duration its_timeout)
        : world(its_world), network(its_world, rules), timeout(its_timeout) {}

    // Whether something has happened that may fail operations between those two.
    bool is_excused(std::size_t one, std::size_t other) const {
        return troubled.contains(one) || troubled.contains(other);
    }

    World& world;
    Network network;
    const Clock::duration timeout;
    Arena arena;
    std::list<Window> windows;  // all that there have been
    std::list<Operation> in_doubt;
    ExpectedNotices notices;
    std::set<std::size_t> troubled;  // hosts
    std::set<std::size_t> healthy;   // hosts that no fault ever touches
    std::vector<std::unique_ptr<Program>> programs;
    std::size_t pending = 0;  // operations and revocations
    std::size_t succeeded = 0;
    std::size_t failed = 0;
};

// A process's use of its engine, which checks each operation as it ends.
class Program final : private rma::AmHandler {
  public:
    Program(Cluster& cluster, std::size_t host, const Process::Shape& shape,
            std::size_t window_bytes);
    Program(const Program&) = delete;
    Program& operator=(const Program&) = delete;
    ~Program() { release_engine(false); }

    std::size_t host() const { return process_.host(); }
    Process& process() { return process_; }

    // These do nothing unless its process is running.
    void start_operation(Program& target, std::size_t longest);
    // On the first or the second of its streams to that host. Returns its name.
    std::string start_operation(Program& target, Operation::Kind kind, std::size_t bytes,
                                std::size_t stream = 0);
    bool is_pending(const std::string& name) const;
    void send_active_message(Program& target);
    void drop(const Program& target);
    // Its key stays in use at its peers.
    void replace_window();
    void flush();

    void end(bool tidy);
    void restart();
    // As another process might, in the middle of an accumulate.
    void hold_zone_locks(bool held);

    // Lets go of all its peers, and then checks that its engine has nothing left of them.
    void forget_peers();
    void check_is_empty() const;
    std::string describe_pending() const;

  private:
    struct Queue {
        std::shared_ptr<rma::Stream> stream;
        std::uint64_t box = 0;
        std::uint64_t messages = 0;
    };
    struct Contact {
        Blob address;
        std::shared_ptr<rma::Peer> peer;
        std::vector<Queue> queues;
        std::map<const Blob, std::shared_ptr<rma::RemoteRegion>> regions;  // by key
    };
    struct Pending {
        Operation operation;
        Queue queue;
        Window* window;
        Clock::time_point began;
    };

    void expose_windows();
    void release_engine(bool tidy);
    std::string start(Window& window, Operation::Kind kind, std::size_t bytes, std::size_t stream);
    Window* pick_window(Program& target) const;
    Contact& contact_for(const Window& window);
    rma::RemoteRegion& reach(Contact& contact, const Window& window) const;
    void cancel(const std::string& name);
    void step();
    void finish(Pending& pending);
    void retire(Window& window);
    void deliver(std::uint64_t box, ByteView text) override;

    Cluster& cluster_;
    World& world_;
    const std::size_t window_bytes_;
    Process process_;
    std::unique_ptr<shm::ZoneLocks> zone_locks_ = std::make_unique<shm::ZoneLocks>();
    int zone_lock_holders_ = 0;
    rma::EventQueue* events_ = nullptr;        // its engine still fills it while it closes
    std::vector<Window*> windows_;             // all that it has had
    std::map<std::size_t, Contact> contacts_;  // by host
    std::list<Pending> pending_;
    std::vector<Window*> revoking_;
    std::map<std::uint64_t, std::uint64_t> messages_;  // the last in each box
};

}  // namespace farside::sim
