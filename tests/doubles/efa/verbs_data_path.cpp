// Posting and polling through verbs, for when the provider does not write the rings itself
// (FI_EFA_USE_DATA_PATH_DIRECT=0).

#include <endian.h>

#include <algorithm>
#include <cstring>

#include "driver.hpp"

namespace efa {
namespace {

// Shows ThreadSanitizer that a completion follows a post, though the device is another process.
std::atomic<unsigned> posts = 0;

SendEntry& begin(ibv_qp_ex* pair, Operation operation, std::uint32_t key = 0,
                 std::uint64_t address = 0) {
    SendEntry& entry = as<QueuePair>(pair).batch.emplace_back(pair->wr_id, SendEntry{}).second;
    entry.kind = static_cast<std::uint8_t>(operation);
    entry.buffers[0] = {0, key, address};
    return entry;
}

void add_immediate(SendEntry& entry, __be32 data) {
    entry.kind |= SendEntry::with_immediate;
    entry.immediate = be32toh(data);
}

SendEntry& latest(ibv_qp_ex* pair) { return as<QueuePair>(pair).batch.back().second; }

void set_buffers(ibv_qp_ex* pair, std::size_t count, const ibv_sge* buffers) {
    SendEntry& entry = latest(pair);
    entry.length = static_cast<std::uint16_t>(count);
    std::size_t next = entry.operation() == Operation::send ? 0 : 1;
    if (next == 1) entry.buffers[0].bytes = buffers->length;
    for (const ibv_sge& buffer : std::span(buffers, count))
        entry.buffers.at(next++) = {buffer.length, buffer.lkey, buffer.addr};
}

void set_inline_data(ibv_qp_ex* pair, std::size_t count, const ibv_data_buf* buffers) {
    SendEntry& entry = latest(pair);
    entry.kind |= SendEntry::is_inline;
    for (const ibv_data_buf& buffer : std::span(buffers, count)) {
        if (entry.length + buffer.length <= longest_inline) {
            std::memcpy(reinterpret_cast<std::byte*>(entry.buffers.data()) + entry.length,
                        buffer.addr, buffer.length);
        }
        entry.length = static_cast<std::uint16_t>(entry.length + buffer.length);
    }
}

// Either all of a batch is posted, or none.
int post_batch(ibv_qp_ex* base) {
    auto& pair = as<QueuePair>(base);
    const std::scoped_lock lock(pair.mutex);
    auto batch = std::exchange(pair.batch, {});
    if (batch.size() > pair.send_requests.room()) return ENOMEM;
    for (auto& [id, entry] : batch) {
        entry.request = pair.send_requests.add(id);
        entry.framing = static_cast<std::uint8_t>(pair.sends.phase_at(pair.sends_posted));
        pair.sends[pair.sends_posted++] = entry;
    }
    posts.fetch_add(1, std::memory_order_release);
    pair.sends.ring(static_cast<std::uint16_t>(pair.sends_posted));
    return 0;
}

int post_receives(ibv_qp* base, ibv_recv_wr* receive, ibv_recv_wr** refused) {
    auto& pair = as<QueuePair>(base);
    const std::scoped_lock lock(pair.mutex);
    for (; receive != nullptr && pair.receive_requests.room() != 0; receive = receive->next) {
        const std::uint16_t request = pair.receive_requests.add(receive->wr_id);
        for (int i = 0; i < receive->num_sge; ++i) {
            const ibv_sge& buffer = receive->sg_list[i];
            pair.receives[pair.receives_posted++] = {
                buffer.addr, request, static_cast<std::uint16_t>(std::min(buffer.length, 0xffffU)),
                buffer.lkey | (i + 1 == receive->num_sge ? ReceiveEntry::is_last : 0)};
        }
    }
    pair.receives.ring(static_cast<std::uint16_t>(pair.receives_posted));
    *refused = receive;
    return receive == nullptr ? 0 : ENOMEM;
}

int take_completion(ibv_cq_ex* base) {
    auto& queue = as<CompletionQueue>(base);
    CompletionEntry& next = queue.ring[queue.taken];
    const unsigned phase = std::atomic_ref(next.flags).load(std::memory_order_acquire) & 1U;
    if (phase == queue.ring.phase_at(queue.taken)) return ENOENT;
    std::ignore = posts.load(std::memory_order_acquire);
    const CompletionEntry& entry = queue.current = next;
    queue.ring.ring(static_cast<std::uint16_t>(++queue.taken));
    QueuePair* const pair = as<Context>(queue.context).queue_pairs.at(entry.queue_pair);
    if (pair == nullptr) return EINVAL;
    const std::scoped_lock lock(pair->mutex);
    Requests& requests =
        entry.has(CompletionEntry::of_send_queue) ? pair->send_requests : pair->receive_requests;
    queue.wr_id = entry.has(CompletionEntry::unsolicited) ? 0 : requests.take(entry.request);
    queue.status = entry.outcome == Outcome::done ? IBV_WC_SUCCESS : IBV_WC_GENERAL_ERR;
    return 0;
}

const CompletionEntry& current(ibv_cq_ex* queue) { return as<CompletionQueue>(queue).current; }

ibv_wc_opcode read_operation(ibv_cq_ex* queue) {
    const bool is_write = current(queue).operation() == Operation::write;
    if (current(queue).has(CompletionEntry::of_send_queue))
        return is_write ? IBV_WC_RDMA_WRITE : IBV_WC_SEND;
    return is_write ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV;
}

std::uint32_t read_bytes(ibv_cq_ex* queue) {
    const CompletionEntry& entry = current(queue);
    const std::uint32_t upper = entry.more[0] | (std::uint32_t{entry.more[1]} << 8U);
    return entry.bytes | (entry.operation() == Operation::write ? upper << 16U : 0);
}

}  // namespace

void add_data_path(Context& context) {
    context.ops.post_recv = post_receives;
    context.ops.req_notify_cq = [](ibv_cq*, int) { return 0; };
}

void add_data_path(CompletionQueue& queue) {
    queue.start_poll = [](ibv_cq_ex* self, ibv_poll_cq_attr*) { return take_completion(self); };
    queue.next_poll = take_completion;
    queue.end_poll = [](ibv_cq_ex*) {};
    queue.read_opcode = read_operation;
    queue.read_byte_len = read_bytes;
    queue.read_vendor_err = [](ibv_cq_ex* self) {
        return static_cast<std::uint32_t>(current(self).outcome);
    };
    queue.read_imm_data = [](ibv_cq_ex* self) { return htobe32(current(self).immediate); };
    queue.read_qp_num = [](ibv_cq_ex* self) -> std::uint32_t { return current(self).queue_pair; };
    queue.read_src_qp = [](ibv_cq_ex* self) -> std::uint32_t { return current(self).source; };
    queue.read_slid = [](ibv_cq_ex* self) -> std::uint32_t { return current(self).address_handle; };
    queue.read_wc_flags = [](ibv_cq_ex* self) -> unsigned {
        return current(self).has(CompletionEntry::with_immediate) ? IBV_WC_WITH_IMM : 0;
    };
    queue.extension.queue = &queue;
    queue.extension.read_source = [](CompletionQueue::Extension* self, ibv_gid* gid) {
        const CompletionEntry& entry = self->queue->current;
        if (entry.address_handle != CompletionEntry::stranger) return -ENOENT;
        std::ranges::copy(entry.more, gid->raw);
        return 0;
    };
    queue.extension.is_unsolicited = [](CompletionQueue::Extension* self) {
        return self->queue->current.has(CompletionEntry::unsolicited);
    };
}

void add_data_path(QueuePair& pair) {
    pair.wr_start = [](ibv_qp_ex*) {};
    pair.wr_send = [](ibv_qp_ex* self) { begin(self, Operation::send); };
    pair.wr_send_imm = [](ibv_qp_ex* self, __be32 data) {
        add_immediate(begin(self, Operation::send), data);
    };
    pair.wr_rdma_read = [](ibv_qp_ex* self, std::uint32_t key, std::uint64_t address) {
        begin(self, Operation::read, key, address);
    };
    pair.wr_rdma_write = [](ibv_qp_ex* self, std::uint32_t key, std::uint64_t address) {
        begin(self, Operation::write, key, address);
    };
    pair.wr_rdma_write_imm = [](ibv_qp_ex* self, std::uint32_t key, std::uint64_t address,
                                __be32 data) {
        add_immediate(begin(self, Operation::write, key, address), data);
    };
    pair.wr_set_sge_list = set_buffers;
    pair.wr_set_inline_data_list = set_inline_data;
    pair.wr_set_ud_addr = [](ibv_qp_ex* self, ibv_ah* handle, std::uint32_t number,
                             std::uint32_t key) {
        SendEntry& entry = latest(self);
        entry.address_handle = static_cast<std::uint16_t>(handle->handle);
        entry.queue_pair = static_cast<std::uint16_t>(number);
        entry.queue_key = key;
    };
    pair.wr_complete = post_batch;
}

}  // namespace efa
