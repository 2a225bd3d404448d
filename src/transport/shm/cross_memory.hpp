// Copies between two processes by the kernel, with a key that their owner can withdraw.
//
// The kernel has no keys, and a lease's holder may be stopped for any time just before its system
// call. But a call is never stopped halfway, and it gives up at the first range that is not
// accessible. So each copy goes through a gate, which is a page of the owner's, in the same call.
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <atomic>

#include "transport/rail.hpp"
#include "transport/shm/shared_gate.hpp"

namespace farside::shm {

// The owner's side, for one holder.
class Gate {
  public:
    // As many copies may be under way at once.
    static constexpr std::size_t turnstiles = 64;

    // Throws if there is no memory.
    Gate();
    Gate(const Gate&) = delete;
    Gate& operator=(const Gate&) = delete;
    ~Gate();

    std::uint64_t key() const { return os::start_of(pages_.range()); }
    // The file of a SharedGate that closes with this one. Throws if it cannot be made.
    int share();
    // Lets no more copies start. Returns whether all have ended.
    bool try_close();
    bool is_closed() const { return closed_; }
    void on_holder_gone() { holder_gone_ = true; }

  private:
    // A byte for each write that is under way, and then the gate itself.
    os::Mapping pages_;
    std::optional<os::MemoryFile> file_;
    std::optional<SharedGate> shared_;
    bool closed_ = false;
    bool holder_gone_ = false;
};

// The holder's side. Any thread may use it.
class CrossMemory {
  public:
    enum class Outcome : std::uint8_t {
        done,
        shut_out,   // the gate is closed
        forbidden,  // the kernel refuses, so use messages
        gone,       // the process has ended
    };

    // What one system call moves.
    class Copy {
      public:
        // `pieces` is only a hint.
        Copy(bool write, std::uint64_t gate, std::size_t pieces);
        void add(os::Bytes local, std::uint64_t address);

      private:
        friend class CrossMemory;

        bool write_;
        std::uint64_t gate_;
        std::size_t bytes_ = 0;
        // The pieces follow room for what goes through the gate.
        std::vector<iovec> near_;
        std::vector<iovec> far_;
    };

    explicit CrossMemory(pid_t process) : process_(process), ended_(os::watch_process(process)) {}

    // Readable once the process has ended. It is -1 if the kernel cannot tell.
    int ended() const { return ended_.get(); }
    // Without that descriptor, the process's number could go to a stranger unnoticed.
    void on_ended() { known_ended_ = true; }

    // This blocks, and uses the copy up.
    Outcome copy(Copy& copy);

  private:
    Outcome read(Copy& copy) const;
    Outcome write(Copy& copy, std::size_t turnstile) const;
    Outcome explain_failure(std::uint64_t gate) const;

    const pid_t process_;
    const os::Fd ended_;
    std::atomic<bool> known_ended_ = false;
    std::atomic<std::uint64_t> turnstiles_taken_ = 0;
};

}  // namespace farside::shm
