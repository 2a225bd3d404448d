#include <sys/resource.h>

#include <algorithm>
#include <cerrno>

#include "base/bytes.hpp"
#include "device.hpp"

namespace efa {
namespace {

namespace os = farside::os;

std::size_t pinned_by(const Register& region) {
    return os::pages_around(os::between(region.address, region.address + region.bytes)).size();
}

std::size_t lock_limit_of(pid_t process) {
    rlimit limit{};
    return prlimit(process, RLIMIT_MEMLOCK, nullptr, &limit) == 0 ? limit.rlim_cur : 0;
}

os::Mapping map(const os::Fd& file, std::size_t bytes) {
    return os::Mapping::of_file(file.get(), 0, farside::align_up(bytes, os::page_size()));
}

}  // namespace

Reply Device::obey(pid_t process, const Command& command, Files files) {
    const int result =
        std::visit([&](const auto& each) { return perform(process, each, files); }, command);
    return {result, controls_, counts_};
}

void Device::forget(pid_t process) {
    for (const std::shared_ptr<QueuePair>& pair : std::vector(queue_pairs_)) {
        if (pair->domain->process == process)
            perform(process, CloseQueuePair{pair->domain->nic, pair->number}, {});
    }
    std::erase_if(regions_, [&](const auto& entry) {
        const bool goes = domains_.at(entry.second.domain).process == process;
        if (goes) unpin(entry.second);
        return goes;
    });
    std::erase_if(completion_queues_,
                  [&](const auto& entry) { return entry.second->process == process; });
    std::erase_if(domains_, [&](const auto& entry) { return entry.second.process == process; });
}

int Device::perform(pid_t /*process*/, const Look& /*command*/, Files /*files*/) {
    counts_.posted_receives = {};
    for (const std::shared_ptr<QueuePair>& pair : queue_pairs_) {
        counts_.posted_receives.at(pair->domain->nic) +=
            static_cast<std::uint16_t>(pair->receives.rung() - pair->receives_taken);
    }
    return 0;
}

int Device::perform(pid_t /*process*/, const Controls& command, Files /*files*/) {
    controls_ = command;
    return 0;
}

int Device::perform(pid_t process, const OpenDomain& command, Files /*files*/) {
    domains_[++last_id_] = {process, command.nic};
    return static_cast<int>(last_id_);
}

int Device::perform(pid_t process, const Register& command, Files /*files*/) {
    const std::uint32_t nic = domains_.at(command.domain).nic;
    const std::size_t bytes = pinned_by(command);
    if (command.on_gpu && !controls_.takes_gpu_memory) return -EFAULT;
    const bool is_over_lock_limit = controls_.keeps_lock_limit && !command.on_gpu &&
                                    locked_bytes_[process] + bytes > lock_limit_of(process);
    if (strikes(controls_.failing_registration) || is_over_lock_limit ||
        (counts_.pinned_bytes.at(nic) + bytes) / os::page_size() > controls_.most_pages) {
        return -ENOMEM;
    }
    if (!command.on_gpu) locked_bytes_[process] += bytes;
    counts_.pinned_bytes.at(nic) += bytes;
    ++counts_.registrations.at(nic);
    regions_[++last_id_ & key_mask] = command;
    return static_cast<int>(last_id_ & key_mask);
}

void Device::unpin(const Register& region) {
    const Domain& domain = domains_.at(region.domain);
    if (!region.on_gpu) locked_bytes_[domain.process] -= pinned_by(region);
    counts_.pinned_bytes.at(domain.nic) -= pinned_by(region);
}

int Device::perform(pid_t /*process*/, const Deregister& command, Files /*files*/) {
    unpin(regions_.at(command.key));
    regions_.erase(command.key);
    return 0;
}

int Device::perform(pid_t /*process*/, const Acquaint& command, Files /*files*/) {
    domains_.at(command.domain).address_handles.at(command.nic) += command.change;
    return 0;
}

int Device::perform(pid_t process, const OpenCompletionQueue& command, Files files) {
    os::Mapping memory = map(files[0], Ring<CompletionEntry>::bytes_for(command.size));
    const Ring<CompletionEntry> ring(memory.data(), command.size);
    completion_queues_[++last_id_] = std::make_shared<CompletionQueue>(
        CompletionQueue{process, std::move(memory), ring,
                        files.size() > 1 ? std::move(files[1]) : os::Fd(), command.event});
    return static_cast<int>(last_id_);
}

int Device::perform(pid_t /*process*/, const CloseCompletionQueue& command, Files /*files*/) {
    if (completion_queues_.at(command.queue).use_count() > 1) return -EBUSY;
    completion_queues_.erase(command.queue);
    return 0;
}

int Device::perform(pid_t /*process*/, const OpenQueuePair& command, Files files) {
    const Domain& domain = domains_.at(command.domain);
    Nic& nic = nics_.at(domain.nic);
    if (std::ranges::count(nic.queue_pairs, nullptr) == 0) return -ENOMEM;
    while (nic.queue_pairs.at(nic.last_number = (nic.last_number + 1) % most_queue_pairs)) {
    }
    const std::size_t send_bytes = Ring<SendEntry>::bytes_for(command.sends);
    os::Mapping memory =
        map(files[0], send_bytes + Ring<ReceiveEntry>::bytes_for(command.receives));
    std::byte* const start = memory.data();
    queue_pairs_.push_back(
        std::make_shared<QueuePair>(QueuePair{command.domain,
                                              &domain,
                                              static_cast<std::uint16_t>(nic.last_number),
                                              std::move(memory),
                                              {start, command.sends},
                                              {start + send_bytes, command.receives},
                                              completion_queues_.at(command.send_completions),
                                              completion_queues_.at(command.receive_completions),
                                              command.takes_unsolicited}));
    nic.queue_pairs.at(nic.last_number) = queue_pairs_.back();
    return static_cast<int>(nic.last_number);
}

int Device::perform(pid_t /*process*/, const ModifyQueuePair& command, Files /*files*/) {
    QueuePair& pair = *nics_.at(command.nic).queue_pairs.at(command.number);
    pair.queue_key = command.queue_key;
    pair.retries = command.retries;
    return 0;
}

int Device::perform(pid_t /*process*/, const CloseQueuePair& command, Files /*files*/) {
    std::erase(queue_pairs_,
               std::exchange(nics_.at(command.nic).queue_pairs.at(command.number), {}));
    return 0;
}

}  // namespace efa
