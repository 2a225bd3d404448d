#include "transport/ofi/fabric_rail.hpp"

#include <array>
#include <cstdlib>

#include "base/bytes.hpp"
#include "base/poison.hpp"
#include "transport/operations.hpp"
#include "transport/shm/access.hpp"

namespace farside::ofi {
namespace {

constexpr std::size_t buffers_per_slab = 16;

bool has_socket_addresses(const fi_info& offer) {
    return offer.addr_format == FI_SOCKADDR || offer.addr_format == FI_SOCKADDR_IN ||
           offer.addr_format == FI_SOCKADDR_IN6;
}

// An IP fabric is named after its subnet, and routers join those.
std::string family_of(const fi_info& offer) {
    const std::string provider = offer.fabric_attr->prov_name;
    const bool by_provider = has_socket_addresses(offer) || offer.addr_format == FI_SOCKADDR_IB ||
                             provider == offer.fabric_attr->name;
    return by_provider ? provider : provider + "/" + offer.fabric_attr->name;
}

std::string pci_address_of(const fi_info& offer) {
    const fi_bus_attr* bus = offer.nic == nullptr ? nullptr : offer.nic->bus_attr;
    if (bus == nullptr || bus->bus_type != FI_BUS_PCI) return "";
    const fi_pci_attr& pci = bus->attr.pci;
    return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", pci.domain_id, pci.bus_id, pci.device_id,
                       pci.function_id);
}

std::uint32_t megabytes_per_second_of(const fi_info& offer) {
    long megabits = 0;
    if (offer.nic != nullptr && offer.nic->link_attr != nullptr) {
        megabits = static_cast<long>(offer.nic->link_attr->speed / 1'000'000);
    }
    if (megabits <= 0) {
        const std::string file = fmt::format("/sys/class/net/{}/speed", offer.domain_attr->name);
        megabits = std::strtol(os::read_file(file).value_or("").c_str(), nullptr, 10);
    }
    constexpr long assumed = 10'000;
    return static_cast<std::uint32_t>((megabits > 0 ? megabits : assumed) / 8);
}

}  // namespace

os::IpAddress ip_of(const fi_info& offer) {
    if (!has_socket_addresses(offer)) return {};
    return os::IpAddress::of_local_socket(
        {static_cast<const std::byte*>(offer.src_addr), offer.src_addrlen});
}

FabricRail::FabricRail(const Libfabric& library, const fi_info& offer, const Settings& settings)
    : endpoint_(library, offer),
      prefix_((offer.mode & FI_MSG_PREFIX) != 0 ? offer.ep_attr->msg_prefix_size : 0) {
    info_.pins = endpoint_.has_mr_mode(FI_MR_ALLOCATED);
    const std::size_t max_message = std::min(endpoint_.size_limit(later::opt_max_msg_size),
                                             info_.pins ? usual_message : largest_message);
    if (max_message < smallest_message_limit) {
        throw Error(Fault::unsupported, "its messages hold only {} bytes", max_message);
    }
    info_.address = {family_of(offer), offer.domain_attr->name, endpoint_.name(), ip_of(offer),
                     static_cast<std::uint32_t>(max_message)};
    info_.pci_address = pci_address_of(offer);
    info_.latency_ns = info_.pins ? 2'000 : 15'000;
    info_.megabytes_per_second = megabytes_per_second_of(offer);
    info_.lingers = !info_.pins && has_socket_addresses(offer);
    if (!info_.lingers || settings.accepts_lingering_transfers)
        info_.max_transfer = std::min(endpoint_.size_limit(later::opt_max_rma_size), GiB);
    info_.queue_depth = endpoint_.most_posted();
    info_.needs_descriptors = endpoint_.has_mr_mode(FI_MR_LOCAL);
    info_.takes_cuda = endpoint_.takes_cuda();
    info_.takes_dma_buf = info_.takes_cuda && library.api >= later::dma_buf_api;

    const std::size_t receives =
        std::min(endpoint_.receives(), std::max<std::size_t>(MiB / max_message, 16));
    add_buffers(receives + buffers_per_slab);
    while (slots_.size() < receives) {
        Slot& slot = slots_.emplace_back();
        slot.buffer = free_buffers_.back();
        free_buffers_.pop_back();
        slot.local = {slot.buffer.start, prefix_ + max_message};
        unposted_.push_back(&slot);
    }
    post_receives();
}

// Memory that is bound to an endpoint must be closed first. Other memory must outlast the receives.
FabricRail::~FabricRail() {
    if (endpoint_.has_mr_mode(FI_MR_ENDPOINT)) {
        for (Slab& slab : slabs_) slab.memory.reset();
    }
    endpoint_.close();
}

std::unique_ptr<RailMemory> FabricRail::register_memory(os::Bytes range,
                                                        const RegionOptions& options,
                                                        bool writable) {
    std::uint64_t access = FI_WRITE;
    if (writable) access |= FI_READ;
    if (allows(options.rights, Rights::read)) access |= FI_REMOTE_READ;
    if (allows(options.rights, Rights::write)) access |= FI_REMOTE_WRITE;
    return endpoint_.register_memory(range, options, access);
}

// Entries stay for good: providers do not say when the last packet from a peer has come.
Destination FabricRail::resolve(ByteView endpoint) {
    if (const auto known = destinations_.find(endpoint); known != destinations_.end()) {
        return known->second;
    }
    Blob name(endpoint.begin(), endpoint.end());
    // The provider takes no length, and reads as much as it expects.
    const Blob& ours = info_.address.endpoint;
    bool well_formed = name.size() == ours.size();
    if (endpoint_.info().addr_format == FI_ADDR_STR) {
        well_formed = !name.empty() && name.back() == std::byte{0};
    } else if (well_formed && has_socket_addresses(endpoint_.info())) {
        well_formed = name[0] == ours[0] && name[1] == ours[1];
    }
    fi_addr_t destination = FI_ADDR_NOTAVAIL;
    if (!well_formed ||
        fi_av_insert(endpoint_.av(), name.data(), 1, &destination, 0, nullptr) != 1) {
        throw Error(Fault::unreachable, "rail {} does not take its address", info_.address.name);
    }
    sends_to_.resize(std::max(sends_to_.size(), destination + 1));
    return destinations_[std::move(name)] = destination;
}

bool FabricRail::send(Destination destination, Parts message, int /*file*/) {
    // A peer that takes nothing must not fill the queue that all share.
    if (sends_to_[destination] >= std::clamp<std::size_t>(endpoint_.most_posted() / 4, 1, 20))
        return false;
    Slot* const slot = next_slot();
    if (slot == nullptr || !have_buffer()) return false;
    slot->use = Slot::Use::send;
    slot->destination = destination;
    slot->buffer = free_buffers_.back();
    slot->local = {slot->buffer.start, prefix_};
    for (const ByteView part : message) {
        shm::copy(slot->buffer.start + slot->local.iov_len, part.data(), part.size());
        slot->local.iov_len += part.size();
    }
    const fi_msg request{&slot->local, &slot->buffer.descriptor, 1, destination, slot, 0};
    if (!accepted(*slot, fi_sendmsg(endpoint_.ep(), &request, FI_COMPLETION), "send")) return false;
    free_buffers_.pop_back();
    ++sends_;
    ++sends_to_[destination];
    return true;
}

Post FabricRail::transfer(Destination destination, const Transfer& transfer) {
    Slot* const slot = next_slot();
    if (slot == nullptr) return Post::retry;
    slot->use = Slot::Use::transfer;
    slot->serial = transfer.serial;
    slot->buffer = {nullptr, transfer.descriptor};
    slot->local = {transfer.local.data(), transfer.local.size()};
    slot->remote = {transfer.address, transfer.local.size(), transfer.key};
    const fi_msg_rma request{
        &slot->local, &slot->buffer.descriptor, 1, destination, &slot->remote, 1, slot, 0};
    const ssize_t result =
        transfer.write ? fi_writemsg(endpoint_.ep(), &request, FI_COMPLETION | FI_DELIVERY_COMPLETE)
                       : fi_readmsg(endpoint_.ep(), &request, FI_COMPLETION);
    return accepted(*slot, result, transfer.write ? "write" : "read") ? Post::posted : Post::retry;
}

bool FabricRail::restart(RailEvents& events) {
    if ((info_.lingers && posted_ != sends_) || !endpoint_.try_replace()) return false;
    info_.address.endpoint = endpoint_.name();
    std::vector<Slot*> held;  // first, since a handler may post more
    for (Slot& slot : slots_) {
        if (slot.posted) held.push_back(&slot);
    }
    for (Slot* slot : held) complete(*slot, 0, "the provider never ended an operation", events);
    post_receives();
    return true;
}

bool FabricRail::poll(RailEvents& events) {
    std::array<fi_cq_msg_entry, 32> entries;  // NOLINT(*-member-init): the provider fills them
    const ssize_t count = fi_cq_read(endpoint_.cq(), entries.data(), entries.size());
    for (ssize_t i = 0; i < count; ++i) {
        const fi_cq_msg_entry& entry = entries.at(static_cast<std::size_t>(i));
        complete(*static_cast<Slot*>(entry.op_context), entry.len, {}, events);
    }
    later::Padded<fi_cq_err_entry> failure{};
    const bool failed = count == -FI_EAVAIL && fi_cq_readerr(endpoint_.cq(), &failure, 0) == 1;
    if (failed && failure.op_context != nullptr) {
        complete(*static_cast<Slot*>(failure.op_context), 0,
                 endpoint_.library().describe(failure.err), events);
    }
    // Whoever waited for a message gets on with it first.
    if (count <= 0 || unposted_.size() > 2) post_receives();
    if (count <= 0 && ++empty_polls_ % 256 == 0) endpoint_.check_event_queue();
    return count > 0 || failed;
}

void FabricRail::complete(Slot& slot, std::size_t bytes, std::string_view error,
                          RailEvents& events) {
    slot.posted = false;
    if (slot.use == Slot::Use::receive) {
        unposted_.push_back(&slot);
        if (bytes > prefix_ && bytes <= slot.local.iov_len) {
            events.on_message(*this, {slot.buffer.start + prefix_, bytes - prefix_}, {});
            poison({slot.buffer.start, bytes});
        }
        return;
    }
    --posted_;
    queue_has_moved_ = true;
    free_slots_.push_back(&slot);
    if (slot.use == Slot::Use::transfer) {
        events.on_transfer(slot.serial, error);
        return;
    }
    --sends_;
    --sends_to_[slot.destination];
    poison({slot.buffer.start, slot.local.iov_len});
    free_buffers_.push_back(slot.buffer);
    if (!error.empty()) events.on_lost(*this, slot.destination, error);
}

void FabricRail::post_receives() {
    while (!unposted_.empty()) {
        Slot* const slot = unposted_.back();
        const fi_msg request{&slot->local, &slot->buffer.descriptor, 1, FI_ADDR_UNSPEC, slot, 0};
        if (fi_recvmsg(endpoint_.ep(), &request, FI_COMPLETION) != 0) return;
        slot->posted = true;
        unposted_.pop_back();
    }
}

void FabricRail::add_buffers(std::size_t count) {
    const std::size_t stride = align_up(prefix_ + info_.address.max_message, 64);
    Slab slab{os::Mapping::try_allocate(align_up(count * stride, os::page_size())), nullptr};
    if (!slab.pages) throw Error(Fault::no_resources, "there is no memory for its buffers");
    if (info_.needs_descriptors || info_.pins) {
        slab.memory = endpoint_.register_memory(slab.pages.range(), {}, FI_SEND | FI_RECV);
    }
    for (std::size_t i = 0; i < count; ++i) {
        free_buffers_.push_back(
            {slab.pages.data() + (i * stride), slab.memory ? slab.memory->descriptor : nullptr});
    }
    slabs_.push_back(std::move(slab));
}

bool FabricRail::have_buffer() {
    try {
        if (free_buffers_.empty()) add_buffers(buffers_per_slab);
        return true;
    } catch (const Error&) {
        return false;  // those that we have will come back
    }
}

// It stays free until an operation is accepted. Null if the queue is full.
FabricRail::Slot* FabricRail::next_slot() {
    if (posted_ == endpoint_.most_posted()) return nullptr;
    if (free_slots_.empty()) free_slots_.push_back(&slots_.emplace_back());
    return free_slots_.back();
}

bool FabricRail::accepted(Slot& slot, ssize_t result, const char* attempt) {
    if (result == -FI_EAGAIN) return false;
    if (result != 0) {
        throw Error(Fault::unreachable, "cannot {} on rail {}: {}", attempt, info_.address.name,
                    endpoint_.library().describe(result));
    }
    free_slots_.pop_back();
    slot.posted = true;
    ++posted_;
    return true;
}

}  // namespace farside::ofi
