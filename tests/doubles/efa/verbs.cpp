// The functions of libibverbs and libefa by which libfabric's provider makes and destroys things.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cstring>
#include <memory>
#include <string>

#include "base/bytes.hpp"
#include "driver.hpp"

#undef ibv_query_port
#undef ibv_reg_mr

// On a real GPU, NVIDIA's driver takes the double's place.
namespace gpu_double {
[[gnu::weak, gnu::visibility("default")]] std::byte* view_of(const void* address);
}

namespace efa {
namespace {

namespace os = farside::os;

// libefa's structures, which older versions of its header lack.
struct DeviceAttributes {
    std::uint64_t unused;
    std::uint32_t most_sends;
    std::uint32_t most_receive_buffers;
    std::uint16_t buffers_per_send;
    std::uint16_t buffers_per_receive;
    std::array<std::uint16_t, 2> longest_inline;
    std::uint32_t capabilities;
    std::uint32_t longest_transfer;
};
struct AddressHandleAttributes {
    std::uint64_t unused;
    std::uint16_t number;
};
struct QueuePairOptions {
    std::uint64_t unused;
    std::uint32_t type;
    std::uint16_t flags;  // the lowest asks for unsolicited writes
};
struct CompletionRing {
    std::uint64_t unused;
    void* entries;
    std::uint32_t entry_bytes;
    std::uint32_t size;
    std::uint32_t* doorbell;
};
struct WorkRing : CompletionRing {
    std::uint32_t most_at_once;
};

template <typename Entry>
CompletionRing describe(const Ring<Entry>& ring) {
    return {0, ring.entries, sizeof(Entry), ring.size, ring.doorbell};
}

// A caller that was built with older headers has room only for the first fields.
template <typename Answer>
int answer(Answer* room, std::uint32_t size, const std::type_identity_t<Answer>& whole) {
    std::memcpy(static_cast<void*>(room), &whole, std::min<std::size_t>(size, sizeof whole));
    return 0;
}

struct Region : ibv_mr {
    os::Mapping dma_buf;
};
struct Channel : ibv_comp_channel {
    os::Pipe pipe;
};

std::array<ibv_device, most_nics> devices;

std::uint32_t nic_of(ibv_context* context) { return as<Context>(context).nic; }

// `address` is where the process has what operations call `name`.
Region* register_memory(ibv_pd* domain, std::uint64_t name, std::byte* address, std::size_t bytes,
                        unsigned access, bool on_gpu) {
    // Pinning makes the pages exist, and fails if they cannot.
    const os::Bytes pages = os::pages_around({address, bytes});
    const bool writes = (access & IBV_ACCESS_LOCAL_WRITE) != 0;
    if (madvise(pages.data(), pages.size(), writes ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) !=
        0) {
        errno = EFAULT;
        return nullptr;
    }
    const int key = ask(Register{domain->handle, access, name,
                                 reinterpret_cast<std::uint64_t>(address), bytes, on_gpu});
    if (key < 0) return nullptr;
    const auto id = static_cast<std::uint32_t>(key);
    return new Region{{domain->context, domain, reinterpret_cast<void*>(name), bytes, id, id, id},
                      {}};
}

}  // namespace
}  // namespace efa

using namespace efa;

// NOLINTBEGIN(*-inconsistent-declaration-parameter-name)
#pragma GCC visibility push(default)
extern "C" {

ibv_device** ibv_get_device_list(int* count) {
    const char* const given = std::getenv(nics_variable);
    const std::size_t nics = given == nullptr ? 0 : std::stoul(given);
    auto** const list = new ibv_device* [nics + 1] {};
    for (std::size_t nic = 0; nic < nics; ++nic) {
        ibv_device& device = *(list[nic] = &devices.at(nic));
        std::snprintf(device.name, sizeof device.name, "efa%zu", nic);
        std::snprintf(device.ibdev_path, sizeof device.ibdev_path, "%s/class/infiniband/efa%zu",
                      std::getenv(folder_variable), nic);
    }
    if (count != nullptr) *count = static_cast<int>(nics);
    return list;
}
void ibv_free_device_list(ibv_device** list) { delete[] list; }
const char* ibv_get_device_name(ibv_device* device) { return device->name; }
ibv_fork_status ibv_is_fork_initialized() { return IBV_FORK_UNNEEDED; }

// An EFA has no connection manager, so the verbs provider passes it over.
ibv_context** rdma_get_devices(int* count) {
    *count = 0;
    errno = ENODEV;
    return nullptr;
}

ibv_context* ibv_open_device(ibv_device* device) {
    auto* const context = new Context{};
    context->device = device;
    context->nic = static_cast<std::uint32_t>(device - devices.data());
    context->num_comp_vectors = 32;
    add_data_path(*context);
    return context;
}
int ibv_close_device(ibv_context* context) {
    delete &as<Context>(context);
    return 0;
}

int ibv_query_device(ibv_context* /*context*/, ibv_device_attr* attributes) {
    *attributes = {};
    attributes->vendor_id = 0x1d0f;
    attributes->vendor_part_id = 0xefa2;
    attributes->max_qp = most_queue_pairs;
    attributes->max_cq = 2 * most_queue_pairs;
    attributes->max_mr = 262'144;
    attributes->max_mr_size = std::uint64_t{96} << 30;
    return 0;
}

int efadv_query_device(ibv_context* /*context*/, DeviceAttributes* attributes, std::uint32_t size) {
    // Reads, retries, strangers' addresses, writes, and unsolicited ones.
    constexpr std::uint32_t capabilities = 0x1f;
    return answer(attributes, size,
                  {0,
                   most_sends,
                   most_receive_buffers,
                   buffers_per_send,
                   buffers_per_receive,
                   {longest_inline, longest_inline},
                   capabilities,
                   longest_transfer});
}

// It gives no speed, as older libfabrics give none for fast links. sysfs has it.
int ibv_query_port(ibv_context* /*context*/, std::uint8_t /*port*/, _compat_ibv_port_attr* old) {
    auto& attributes = as<ibv_port_attr>(old);
    attributes.state = IBV_PORT_ACTIVE;
    attributes.max_msg_sz = longest_send;
    return 0;
}

int ibv_query_gid(ibv_context* context, std::uint8_t /*port*/, int /*index*/, ibv_gid* gid) {
    std::ranges::copy(gid_of(nic_of(context)), gid->raw);
    return 0;
}

ibv_pd* ibv_alloc_pd(ibv_context* context) {
    const int id = ask(OpenDomain{nic_of(context)});
    return id < 0 ? nullptr : new ibv_pd{context, static_cast<std::uint32_t>(id)};
}
int ibv_dealloc_pd(ibv_pd* domain) {
    delete domain;
    return 0;
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* start, std::size_t bytes, std::uint64_t name,
                         unsigned access) {
    std::byte* const view = gpu_double::view_of != nullptr ? gpu_double::view_of(start) : nullptr;
    return register_memory(domain, name, view != nullptr ? view : static_cast<std::byte*>(start),
                           bytes, access, view != nullptr);
}
ibv_mr* ibv_reg_mr(ibv_pd* domain, void* start, std::size_t bytes, int access) {
    return ibv_reg_mr_iova2(domain, start, bytes, reinterpret_cast<std::uint64_t>(start),
                            static_cast<unsigned>(access));
}
ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* domain, std::uint64_t offset, std::size_t bytes,
                          std::uint64_t name, int file, int access) {
    os::Mapping view =
        os::Mapping::try_view(file, farside::align_up(offset + bytes, os::page_size()), true);
    if (!view || name % os::page_size() != offset % os::page_size()) {
        errno = EINVAL;
        return nullptr;
    }
    Region* const region = register_memory(domain, name, view.data() + offset, bytes,
                                           static_cast<unsigned>(access), false);
    if (region != nullptr) region->dma_buf = std::move(view);
    return region;
}
int ibv_dereg_mr(ibv_mr* region) {
    const std::unique_ptr<Region> owner(&as<Region>(region));
    return -ask(Deregister{region->handle});
}

ibv_ah* ibv_create_ah(ibv_pd* domain, ibv_ah_attr* attributes) {
    const std::uint8_t nic = attributes->grh.dgid.raw[15];
    errno = EINVAL;
    if (nic >= most_nics || !std::ranges::equal(attributes->grh.dgid.raw, gid_of(nic)) ||
        ask(Acquaint{domain->handle, nic, 1}) < 0) {
        return nullptr;
    }
    return new ibv_ah{domain->context, domain, nic};
}
int efadv_query_ah(ibv_ah* handle, AddressHandleAttributes* attributes, std::uint32_t /*size*/) {
    attributes->number = static_cast<std::uint16_t>(handle->handle);
    return 0;
}
int ibv_destroy_ah(ibv_ah* handle) {
    const std::unique_ptr<ibv_ah> owner(handle);
    return -ask(Acquaint{handle->pd->handle, handle->handle, -1});
}

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
    auto* const channel = new Channel{{context, -1, 0}, os::make_pipe()};
    channel->fd = channel->pipe.read_end.get();
    return channel;
}
int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
    delete &as<Channel>(channel);
    return 0;
}
int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** queue, void** its_context) {
    std::uint64_t event = 0;
    if (read(channel->fd, &event, sizeof event) != sizeof event) return -1;
    *queue = reinterpret_cast<ibv_cq*>(event);
    *its_context = (*queue)->cq_context;
    return 0;
}
void ibv_ack_cq_events(ibv_cq* /*queue*/, unsigned /*count*/) {}

ibv_cq_ex* efadv_create_cq(ibv_context* context, ibv_cq_init_attr_ex* options, void* /*more*/,
                           std::uint32_t /*size*/) {
    const std::uint32_t size = std::bit_ceil(options->cqe);
    SharedMemory memory(Ring<CompletionEntry>::bytes_for(size));
    auto queue = std::make_unique<CompletionQueue>();
    std::vector files{memory.file.get()};
    if (options->channel != nullptr)
        files.push_back(as<Channel>(options->channel).pipe.write_end.get());
    const int id =
        ask(OpenCompletionQueue{size, reinterpret_cast<std::uint64_t>(queue.get())}, files);
    if (id < 0) return nullptr;
    queue->context = context;
    queue->channel = options->channel;
    queue->handle = static_cast<std::uint32_t>(id);
    queue->ring = {memory.view.data(), size};
    queue->memory = std::move(memory.view);
    add_data_path(*queue);
    return queue.release();
}
void* efadv_cq_from_ibv_cq_ex(ibv_cq_ex* queue) { return &as<CompletionQueue>(queue).extension; }
int efadv_query_cq(ibv_cq* queue, CompletionRing* ring, std::uint32_t size) {
    CompletionRing whole = describe(as<CompletionQueue>(queue).ring);
    ++whole.doorbell;  // one that the device ignores, since the provider rings it only now and then
    return answer(ring, size, whole);
}
int ibv_destroy_cq(ibv_cq* queue) {
    const int result = ask(CloseCompletionQueue{queue->handle});
    if (result == 0) delete &as<CompletionQueue>(queue);
    return -result;
}

ibv_qp* efadv_create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* options,
                           QueuePairOptions* more, std::uint32_t /*size*/) {
    const ibv_qp_cap& wanted = options->cap;
    const std::uint32_t sends = std::bit_ceil(wanted.max_send_wr);
    const std::uint32_t receives = std::bit_ceil(wanted.max_recv_wr * wanted.max_recv_sge);
    errno = EINVAL;
    if (sends > most_sends || receives > most_receive_buffers) return nullptr;
    const std::size_t send_bytes = Ring<SendEntry>::bytes_for(sends);
    SharedMemory memory(send_bytes + Ring<ReceiveEntry>::bytes_for(receives));
    const int number =
        ask(OpenQueuePair{options->pd->handle, options->send_cq->handle, options->recv_cq->handle,
                          sends, receives, (more->flags & 1U) != 0},
            std::array{memory.file.get()});
    if (number < 0) return nullptr;
    auto* const pair = new QueuePair(sends, wanted.max_recv_wr);
    pair->qp_base.context = context;
    pair->settings.nic = nic_of(context);
    pair->settings.number = pair->qp_base.qp_num = static_cast<std::uint32_t>(number);
    pair->sends = {memory.view.data(), sends};
    pair->receives = {memory.view.data() + send_bytes, receives};
    pair->memory = std::move(memory.view);
    add_data_path(*pair);
    as<Context>(context).queue_pairs.at(pair->settings.number) = pair;
    return &pair->qp_base;
}
ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* pair) { return &as<QueuePair>(pair); }
int efadv_query_qp_wqs(ibv_qp* pair, WorkRing* sends, WorkRing* receives, std::uint32_t /*size*/) {
    constexpr std::uint32_t most_at_once = 16;
    *sends = {describe(as<QueuePair>(pair).sends), most_at_once};
    *receives = {describe(as<QueuePair>(pair).receives), most_at_once};
    return 0;
}
int ibv_modify_qp(ibv_qp* pair, ibv_qp_attr* attributes, int which) {
    ModifyQueuePair& settings = as<QueuePair>(pair).settings;
    if ((which & IBV_QP_QKEY) != 0) settings.queue_key = attributes->qkey;
    if ((which & IBV_QP_RNR_RETRY) != 0) settings.retries = attributes->rnr_retry;
    return -ask(settings);
}
int ibv_query_qp_data_in_order(ibv_qp* /*pair*/, ibv_wr_opcode /*operation*/,
                               std::uint32_t /*flags*/) {
    return 0;
}
int ibv_destroy_qp(ibv_qp* pair) {
    const std::unique_ptr<QueuePair> owner(&as<QueuePair>(pair));
    as<Context>(pair->context).queue_pairs.at(pair->qp_num) = nullptr;
    return -ask(CloseQueuePair{nic_of(pair->context), pair->qp_num});
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(*-inconsistent-declaration-parameter-name)
