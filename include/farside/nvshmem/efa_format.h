// What EFA's queues hold. All that is particular to that NIC in a kernel's queues is here.
#pragma once

#include "direct_state.h"

// NOLINTBEGIN(*-c-arrays): kernels cannot call std::array
namespace farside::kernel::efa {

struct Entry {
    uint64_t words[8];
};

// For the send queue's entry with that number, since the queue was made. `size` is a power of 2.
FARSIDE_NVSHMEM_ANYWHERE constexpr Entry entry_for(const Message& message, uint64_t number,
                                                   uint32_t size) {
    constexpr uint64_t read = 0x81;
    constexpr uint64_t write = 0x82;
    constexpr uint64_t whole_and_with_completion = 0x1c;
    constexpr uint64_t one_buffer = 1;
    const uint64_t phase = (number & size) != 0 ? 1 : 0;
    return {{(number & 0xffff) | (message.writes ? write : read) << 16 |
                 (whole_and_with_completion | phase) << 24 |
                 uint64_t{message.route.queue_pair} << 32 | one_buffer << 48,
             uint64_t{message.route.address_handle} << 32, message.route.queue_key, 0,
             message.bytes | uint64_t{message.remote_key} << 32, message.remote,
             message.bytes | uint64_t{message.local_key & 0xff'ffff} << 32, message.local}};
}

// What to write to the doorbell, once that many entries have been written.
FARSIDE_NVSHMEM_ANYWHERE constexpr uint32_t doorbell_for(uint64_t entries) {
    return static_cast<uint16_t>(entries);
}

// From the first word of the completion with that number, in a ring of `size`.
FARSIDE_NVSHMEM_ANYWHERE constexpr Completion completion_in(uint32_t word, uint64_t number,
                                                            uint32_t size) {
    const uint32_t phase = (number & size) != 0 ? 0 : 1;
    return {(word >> 24 & 1) == phase, static_cast<uint8_t>(word >> 16),
            static_cast<uint16_t>(word)};
}

// For a status other than 0.
constexpr const char* describe(uint8_t status) {
    switch (status) {
        case 5:
            return "the local memory is not registered";
        case 7:
            return "the remote memory is not registered";
        case 8:
        case 9:
            return "its queue has been closed";
        case 13:
        case 15:
            return "it does not answer";
        default:
            return "the NIC reports an error";
    }
}

}  // namespace farside::kernel::efa
// NOLINTEND(*-c-arrays)
