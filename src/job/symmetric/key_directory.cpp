#include "job/symmetric/key_directory.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "job/symmetric/channel.hpp"
#include "rma/engine.hpp"

namespace farside::job {
namespace {

constexpr std::size_t most_entries = 65'536;

// An entry is a key after its length. Its size depends on the number of rails.
std::size_t entry_bytes(std::size_t rails) {
    Key widest;
    widest.rails.resize(rails);
    return sizeof(std::uint16_t) + widest.pack().size();
}

}  // namespace

KeyDirectory::KeyDirectory(Network& network)
    : network_(network),
      table_(
          os::Mapping::try_allocate(most_entries * entry_bytes(network.engine().rails().size()))) {
    if (!table_) throw Error("there is no address space for the heap's keys; raise `ulimit -v`");
}

KeyDirectory::Entry KeyDirectory::publish(const LocalRegion* region) {
    const std::scoped_lock lock(mutex_);
    if (withdrawn_.empty() && used_ == most_entries) return no_entry;
    if (withdrawn_.empty()) withdrawn_.push_back(used_++);
    const Entry entry = withdrawn_.back();
    withdrawn_.pop_back();
    Blob bytes;
    Encoder{bytes}(region == nullptr ? Blob() : region->packed_key);
    std::ranges::copy(bytes, &table()[entry * (table().size() / most_entries)]);
    return entry;
}

void KeyDirectory::withdraw(Entry entry) {
    const std::scoped_lock lock(mutex_);
    if (entry != no_entry) withdrawn_.push_back(entry);
}

std::shared_ptr<rma::RemoteRegion> KeyDirectory::fetch(int pe, Entry entry) const {
    if (entry == no_entry) return nullptr;
    rma::RemoteRegion& their_table = network_.key_table(pe);
    Blob bytes(their_table.key().size / most_entries);
    Channel(&network_).get(bytes, their_table, entry * bytes.size());
    ByteView key;
    Decoder{bytes, "list of heap keys"}(key);
    return key.empty() ? nullptr : network_.unpack(pe, key);
}

}  // namespace farside::job
