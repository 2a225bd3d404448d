#pragma once

#include <atomic>

#include "armci/collectives.hpp"
#include "armci/mailbox.hpp"
#include "armci/memory/allocations.hpp"
#include "armci/mutexes.hpp"
#include "armci/transfers.hpp"
#include "base/bytes.hpp"
#include "job/lifecycle/instance.hpp"

namespace farside::armci {

// The one part of the heap that is symmetric.
struct Commons {
    static constexpr std::size_t line = 64;

    alignas(line) std::atomic<Mailbox::ParcelId> mail;
    alignas(line) std::array<std::byte, MiB - line> staging;
};

// Everything between the first initialisation and the last finalization.
struct Library final : lifecycle::Instance {
    // Collective.
    Library(job::Bootstrap& bootstrap, Communicator&& world, const Settings& settings);

    const job::Job* running_job() const override { return &job; }
    void finish(job::Departure how) override {
        links.flush_all();
        job.finish(how);
    }

    // Completes this rank's operations first, as every collective does.
    job::Team* enter(Group& group, Scope scope = Scope::all) {
        links.flush_all();
        return group.team(scope);
    }

    job::Globals no_globals{{}};
    job::Job job;
    Commons& commons;
    Directory directory{job};
    Nodes nodes{job, directory};
    Groups groups;
    Allocations allocations{job, directory};
    Links links{job};
    Requests requests{job};
    Transfers transfers{job, directory, links};
    Collectives collectives{commons.staging};
    Mailbox mailbox{job, commons.mail};
    Mutexes mutexes{job};
};

inline Library& library() { return lifecycle::instance<Library>(); }

// Collective. These nest, and a finalization too many does nothing. MPI must be running.
void initialise(MPI_Comm comm);
void finalize();

// Outside a run, these are of the last one, or else of MPI_COMM_WORLD.
int my_rank();
int rank_count();

// Ends the job with that status, or with 1 if the system would take it for 0.
[[noreturn]] void abort_job(int code, const char* message);

}  // namespace farside::armci
