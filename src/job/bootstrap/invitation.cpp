#include "job/bootstrap/invitation.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <sstream>

#include "base/error.hpp"

namespace farside::job {
namespace {

// The text is "SOCKET INODE PES OWNER". The owner's field has a fixed width, so that it can be
// changed in place: setenv is not safe among threads.
constexpr std::size_t owner_width = 10;

std::string owner_field(pid_t owner) { return fmt::format("{:0{}}", owner, owner_width); }

}  // namespace

std::string Invitation::write(int socket, int pes) {
    return fmt::format("{} {} {} {}", socket, os::file_id(socket).value_or(os::FileId{}).inode, pes,
                       owner_field(0));
}

std::optional<Invitation> Invitation::claim() {
    char* const in_environment = std::getenv(variable);
    if (in_environment == nullptr || *in_environment == '\0') return std::nullopt;

    Invitation invitation;
    const std::string& text = invitation.text_ = in_environment;
    std::string owner;
    std::istringstream(text) >> invitation.socket_ >> invitation.inode_ >> invitation.pes_ >> owner;
    if (owner.size() != owner_width) return invitation;  // accept() reports it
    const std::string us = owner_field(::getpid());
    if (owner != owner_field(0) && owner != us) return std::nullopt;
    us.copy(in_environment + text.size() - owner_width, owner_width);
    return invitation;
}

bool Invitation::inherited() {
    const char* const text = std::getenv(variable);
    return text != nullptr && *text != '\0';
}

void Invitation::claim_without_oshrun() {
    ::setenv(variable, fmt::format("-1 0 0 {}", owner_field(::getpid())).c_str(), 1);
}

os::Fd Invitation::accept() const {
    const std::optional<os::FileId> id = os::file_id(socket_);
    if (!id || id->inode != inode_) {
        throw Error(
            "{0}={1:?} names no open connection to oshrun; let wrappers pass descriptors on (in "
            "Python, close_fds=False), or unset {0} to run alone",
            variable, text_);
    }
    ::fcntl(socket_, F_SETFD, FD_CLOEXEC);
    return os::Fd(socket_);
}

}  // namespace farside::job
