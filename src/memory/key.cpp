#include "memory/key.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"

namespace farside {

Blob Key::pack() const { return envelope.pack(*this); }

Key Key::unpack(ByteView bytes) { return envelope.unpack<Key>(bytes); }

const Key::OnRail* Key::on(std::size_t rail) const {
    const auto found = std::ranges::find(rails, rail, &OnRail::rail);
    return found == rails.end() ? nullptr : &*found;
}

void Key::refuse(std::size_t offset, std::size_t bytes, Rights needed) const {
    if (!farside::allows(rights, needed)) {
        throw Error(Fault::denied,
                    "this needs the rights `{}`, and the region's are `{}`; its owner must "
                    "register it with more",
                    name_of(needed), name_of(rights));
    }
    throw Error(Fault::out_of_range, "{} bytes at offset {} do not fit in a region of {} bytes",
                bytes, offset, size);
}

void Key::refuse(std::size_t offset, AtomicOp op, std::size_t width) const {
    if (op > AtomicOp::bit_xor) throw Error("{} is not an AtomicOp", static_cast<int>(op));
    if ((misalignment + offset) % width != 0) {
        throw Error("the word at offset {} is misaligned; put it at an address that {} divides",
                    offset, width);
    }
    throw Error(Fault::unsupported,
                "the target's CPU applies atomics and cannot reach this region; keep the word "
                "in host memory");
}

bool Key::valid() const {
    const auto out_of_order = [](const OnRail& one, const OnRail& next) {
        return one.rail >= next.rail;
    };
    return size <= PTRDIFF_MAX && type <= MemoryType::cuda && rights <= Rights::read_write &&
           backing <= Backing::staged &&
           (backing == Backing::device || in_host_memory() == (type == MemoryType::host)) &&
           misalignment < sizeof(std::uint64_t) &&
           std::ranges::adjacent_find(rails, out_of_order) == rails.end();
}

const char* name_of(Rights rights) {
    constexpr std::array names{"none", "read", "write", "read_write"};
    return names.at(static_cast<std::size_t>(rights));
}

}  // namespace farside
