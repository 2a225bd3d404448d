#include "launcher/launch.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/error.hpp"
#include "base/log.hpp"
#include "job/bootstrap/invitation.hpp"
#include "launcher/input_relay.hpp"
#include "launcher/output_relay.hpp"
#include "launcher/placement.hpp"
#include "launcher/supervisor.hpp"
#include "os/identity.hpp"

namespace farside::launcher {
namespace {

// PEs inherit our whole environment, so a bare name needs only checking.
void warn_of_unset(const Arguments& variables) {
    for (const std::string& variable : variables) {
        if (variable.find('=') == std::string::npos && std::getenv(variable.c_str()) == nullptr)
            log("warning: -x {:?}: no such variable is set; use -x NAME=value", variable);
    }
}

void export_variables(const Arguments& variables) {
    for (const std::string& variable : variables) {
        if (const std::size_t equals = variable.find('='); equals != std::string::npos)
            ::setenv(variable.substr(0, equals).c_str(), variable.substr(equals + 1).c_str(), 1);
    }
}

void enter_directory(const std::string& directory) {
    if (directory.empty()) return;
    if (::chdir(directory.c_str()) != 0) throw_errno("enter the folder {:?}", directory);
    ::setenv("PWD", std::filesystem::current_path().c_str(), 1);
}

std::string expand_tag(const std::string& pattern, int pe, const char* stream) {
    std::string tag;
    for (std::size_t at = 0; at < pattern.size(); ++at) {
        const std::string two = pattern.substr(at, 2);
        if (two == "%r") tag += std::to_string(pe);
        if (two == "%s") tag += stream;
        if (two == "%h") tag += os::host_name();
        if (two == "%r" || two == "%s" || two == "%h") {
            ++at;
        } else {
            tag += pattern[at];
        }
    }
    return tag;
}

void open_missing_standard_streams() {
    for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        if (!os::file_id(fd) && ::open("/dev/null", O_RDWR) != fd) throw_errno("open /dev/null");
    }
}

// Returns the old limit, which is the one that PEs get.
rlimit allow_descriptors_for(int pes) {
    constexpr rlim_t for_each_pe = 10;
    rlimit old{};
    ::getrlimit(RLIMIT_NOFILE, &old);
    const rlim_t needed = (for_each_pe * static_cast<rlim_t>(pes)) + 16;
    if (needed > old.rlim_max) {
        throw Error(
            "{} PEs need {} open files, and the limit is {}; use fewer, or raise `ulimit -Hn`", pes,
            needed, old.rlim_max);
    }
    const rlimit raised{old.rlim_max, old.rlim_max};
    ::setrlimit(RLIMIT_NOFILE, &raised);
    return old;
}

// In the child.
void introduce(int pe, int pes, int socket) {
    ::fcntl(socket, F_SETFD, 0);
    ::setenv(job::Invitation::variable, job::Invitation::write(socket, pes).c_str(), 1);
    ::setenv("FARSIDE_PE", std::to_string(pe).c_str(), 1);
    sigset_t none{};
    ::sigemptyset(&none);
    ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
}

}  // namespace

int launch(const RunOptions& options) {
    if (!options.has_input) ::close(STDIN_FILENO);
    open_missing_standard_streams();
    const os::Topology topology;
    warn_of_unset(options.variables);
    for (const Program& program : options.programs) warn_of_unset(program.variables);
    export_variables(options.variables);
    const std::vector<Seat> seats = place(options, topology);
    const auto pes = static_cast<int>(seats.size());
    const rlimit descriptor_limit = allow_descriptors_for(pes);

    const Signals signals;
    InputRelay input;
    OutputRelay output;
    Rendezvous rendezvous(pes, pes > topology.hardware_threads());
    std::deque<PeProcess> processes;
    for (int pe = 0; pe < pes; ++pe) {
        const os::Fd socket = rendezvous.connect(pe);
        const Seat& seat = seats[static_cast<std::size_t>(pe)];
        const os::Fd out =
            output.open_pipe(STDOUT_FILENO, pe == 0, expand_tag(options.tag, pe, "stdout"));
        // Where both go to one place, a single pipe keeps them in order.
        const os::Fd errors =
            options.merges_errors || (output.joined() && options.tag.empty())
                ? os::Fd()
                : output.open_pipe(STDERR_FILENO, pe == 0, expand_tag(options.tag, pe, "stderr"));
        processes.emplace_back(seat.program->command, [&] {
            export_variables(seat.program->variables);
            enter_directory(seat.program->directory);
            ::dup2(input.fd_for(pe), STDIN_FILENO);
            ::dup2(out.get(), STDOUT_FILENO);
            ::dup2(errors ? errors.get() : out.get(), STDERR_FILENO);
            if (!seat.cpus.empty()) topology.bind(seat.cpus);
            ::setrlimit(RLIMIT_NOFILE, &descriptor_limit);
            introduce(pe, pes, socket.get());
        });
    }
    os::Fd messages = output.open_pipe(STDERR_FILENO, false);
    input.start();
    output.start();
    ::alarm(static_cast<unsigned>(options.seconds));

    int status = Supervisor(processes, rendezvous, signals, std::move(messages)).run();

    // The reader of our output may be slow, so we can be interrupted from here on. What the PEs
    // left running, such as the `gzip` behind a popen, gets a moment to finish.
    ::alarm(0);
    signals.release();
    output.finish(
        std::chrono::milliseconds(rendezvous.control_block().abort_status() ? 100 : 1000));
    if (output.error() != 0 && output.error() != EPIPE) {
        log("some of the job's output was lost: {}", std::strerror(output.error()));
        if (status == 0) status = EXIT_FAILURE;
    }
    return status;
}

}  // namespace farside::launcher
