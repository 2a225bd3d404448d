// PMI-1, as Hydra offers it: lines of NAME=value on an inherited socket. An MPI in the same program
// uses the same socket and closes it when it finalizes, so we speak only at start-up and at exit.

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <sstream>
#include <string>

#include "base/error.hpp"
#include "job/bootstrap/process_manager.hpp"
#include "os/fd.hpp"

namespace farside::job {
namespace {

int number_in(std::string_view text, std::string_view name) {
    int number = -1;
    if (std::from_chars(text.begin(), text.end(), number).ptr != text.end() || number < 0) {
        throw Error("the launcher gives {}={:?}, which is no number; unset PMI_FD to run alone",
                    name, text);
    }
    return number;
}

int number_from_environment(const char* name) {
    const char* const text = std::getenv(name);
    return number_in(text == nullptr ? "" : text, name);
}

std::string field(std::string_view line, std::string_view name) {
    const std::string label = fmt::format(" {}=", name);
    const std::size_t found = line.find(label);
    if (found == std::string_view::npos) return "";
    line.remove_prefix(found + label.size());
    return std::string(line.substr(0, line.find(' ')));
}

bool mpi_has_started() {
    const auto query = reinterpret_cast<int (*)(int*)>(::dlsym(RTLD_DEFAULT, "PMPI_Initialized"));
    int started = 0;
    return query != nullptr && query(&started) == 0 && started != 0;
}

class Pmi1 final : public ProcessManager {
  public:
    Pmi1()
        : socket_(number_from_environment("PMI_FD")),
          socket_id_(os::file_id(socket_)),
          pe_(number_from_environment("PMI_RANK")),
          pes_(number_from_environment("PMI_SIZE")) {
        // Slurm takes only one greeting on a socket.
        if (!mpi_has_started()) ask("init pmi_version=1 pmi_subversion=1");
        const int longest = number_in(field(ask("get_maxes"), "vallen_max"), "vallen_max");
        // A whole line must fit in 1024 bytes too.
        part_length_ = static_cast<std::size_t>(std::clamp(longest - 2, 2, 512));
        space_ = field(ask("get_my_kvsname"), "kvsname");
    }

    int pe() const override { return pe_; }
    int pes() const override { return pes_; }

    // The mapping is "(vector,(FIRST_NODE,NODES,PES_ON_EACH),...)", over and over.
    std::vector<int> pes_on_node() override {
        const std::string mapping =
            field(say(fmt::format("get kvsname={} key=PMI_process_mapping", space_)), "value");
        std::vector<int> nodes;
        for (std::size_t at = 0; (at = mapping.find('(', at + 1)) != std::string::npos;) {
            int first = 0;
            int count = 0;
            int each = 0;
            char mark = 0;
            std::istringstream(mapping.substr(at)) >> mark >> first >> mark >> count >> mark >>
                each;
            for (std::int64_t i = 0; i < std::int64_t{count} * each && std::ssize(nodes) < pes_;
                 ++i)
                nodes.push_back(first + static_cast<int>(i / each));
        }
        std::vector<int> found = all_pes();
        const auto node_of = [&](int pe) {
            return nodes[static_cast<std::size_t>(pe) % nodes.size()];
        };
        if (!nodes.empty())
            std::erase_if(found, [&](int pe) { return node_of(pe) != node_of(pe_); });
        return found;
    }

    Blob get(int pe, int posting) override {
        std::string text;
        for (std::size_t part = 0; !text.ends_with('.'); ++part)
            text += field(ask("get " + key(pe, posting, part)), "value");
        text.pop_back();
        return from_hex(text).value_or(Blob());
    }
    bool answers_later() const override { return false; }

    void abort(int status) noexcept override {
        std::array<char, 64> line{};
        std::snprintf(line.data(), line.size(), "cmd=abort exitcode=%d\n", status);
        tell(line.data());
    }

    void leave() noexcept override {
        std::array<char, 64> answer{};
        if (tell("cmd=finalize\n")) ::recv(socket_, answer.data(), answer.size(), 0);
    }

  private:
    std::string key(int pe, int posting, std::size_t part) const {
        return fmt::format("kvsname={} key=farside-{}-{}-{}", space_, posting, pe, part);
    }

    // Values are short text, so ours go in parts. The last ends in a full stop.
    void put(int posting, ByteView mine) override {
        const std::string text = fmt::format("{:02x}.", fmt::join(mine, ""));
        for (std::size_t at = 0; at < text.size(); at += part_length_) {
            ask(fmt::format("put {} value={}", key(pe_, posting, at / part_length_),
                            text.substr(at, part_length_)));
        }
    }
    void fence() override { ask("barrier_in"); }

    bool tell(std::string_view line) const noexcept {
        return socket_id_ && os::file_id(socket_) == socket_id_ &&
               TEMP_FAILURE_RETRY(::send(socket_, line.data(), line.size(), MSG_NOSIGNAL)) ==
                   std::ssize(line);
    }

    std::string say(const std::string& command) const {
        std::string answer;
        for (bool open = tell("cmd=" + command + "\n"); !answer.ends_with('\n');) {
            std::array<char, 1024> buffer{};
            const ssize_t count =
                open ? TEMP_FAILURE_RETRY(::recv(socket_, buffer.data(), buffer.size(), 0)) : 0;
            if (count <= 0) {
                throw Error(
                    "the connection to the launcher (PMI_FD={}) is closed; initialise before "
                    "MPI_Finalize, and let wrappers pass descriptors on",
                    socket_);
            }
            answer.append(buffer.data(), static_cast<std::size_t>(count));
        }
        answer.pop_back();
        return answer;
    }

    // The same, but it throws if the answer is a refusal.
    std::string ask(const std::string& command) const {
        std::string answer = say(command);
        if (const std::string result = field(answer, "rc"); !result.empty() && result != "0") {
            throw Error("the launcher answers {:?} with {:?}", command.substr(0, 60), answer);
        }
        return answer;
    }

    int socket_;
    std::optional<os::FileId> socket_id_;
    int pe_;
    int pes_;
    std::size_t part_length_ = 0;
    std::string space_;
};

}  // namespace

std::unique_ptr<ProcessManager> ProcessManager::connect_pmi1() { return std::make_unique<Pmi1>(); }

}  // namespace farside::job
