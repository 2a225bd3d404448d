// Registration, and a model of pinning: registered pages exist, count against a limit, and must
// still be the same pages whenever they are used.

#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

#include "provider.hpp"

namespace strict {
namespace {

constexpr std::uint64_t mr_uncached = 1ULL << 60;

std::size_t until_failure = 0;
std::size_t pin_limit = std::getenv("STRICT_PINS_LITTLE") != nullptr ? 96 << 20 : SIZE_MAX;
std::uint64_t last_key = 0;
std::atomic<void (*)()> next_interlude = nullptr;

// Never destroyed, since munmap is called to the very end.
std::set<Memory*>& all_memories() {
    static auto* const all = new std::set<Memory*>;
    return *all;
}

std::span<std::byte> whole_pages(std::span<std::byte> range) {
    const auto page = static_cast<std::size_t>(::getpagesize());
    const std::size_t lead = reinterpret_cast<std::uintptr_t>(range.data()) % page;
    return {range.data() - lead, (lead + range.size() + page - 1) / page * page};
}

bool is_resident(std::span<std::byte> range) {
    const std::span<std::byte> pages = whole_pages(range);
    std::vector<unsigned char> states(pages.size() / static_cast<std::size_t>(::getpagesize()));
    return ::mincore(pages.data(), pages.size(), states.data()) == 0 &&
           std::ranges::all_of(states, [](unsigned char state) { return (state & 1) != 0; });
}

void check_use(const Memory& memory, std::span<std::byte> range, std::uint64_t access) {
    require(memory.enabled, "a registration is enabled before it is used");
    require(range.data() >= memory.range.data() &&
                range.data() + range.size() <= memory.range.data() + memory.range.size(),
            "an access lies within its registration");
    require((memory.access & access) != 0, "a registration allows its access");
    require(!memory.stale && is_resident(range), "registered pages are not replaced");
}

fi_ops memory_basics = table<fi_ops>([](fi_ops& ops) {
    ops.close = [](fid* closed) {
        const std::unique_ptr<Memory> memory(&as<Memory>(closed));
        {
            const std::scoped_lock lock(big_lock);
            memory->domain->finish_writes();
            memory->domain->memories.erase(memory.get());
            memory->domain->withdrawn_keys.insert(memory->key);
            all_memories().erase(memory.get());
            --totals.registrations;
            totals.pinned_bytes -= whole_pages(memory->range).size();
        }
        if (memory->dma_buf_view != nullptr) ::munmap(memory->dma_buf_view, memory->range.size());
        return 0;
    };
    ops.bind = [](fid* memory, fid* endpoint, std::uint64_t /*flags*/) {
        require(rules().has(FI_MR_ENDPOINT), "memory is bound only where that is asked for");
        const std::scoped_lock lock(big_lock);
        as<Memory>(memory).endpoint = endpoint;
        return 0;
    };
    ops.control = [](fid* memory, int command, void* /*argument*/) {
        const std::scoped_lock lock(big_lock);
        require(command == FI_ENABLE && as<Memory>(memory).endpoint != nullptr,
                "memory is bound before it is enabled");
        as<Memory>(memory).enabled = true;
        return 0;
    };
});

int choose_key(Memory& memory, std::uint64_t requested) {
    memory.key = rules().has(FI_MR_PROV_KEY) ? ++last_key : requested;
    if (memory.key >> (8 * rules().key_bytes) != 0) return -FI_EKEYREJECTED;
    const auto same = [&](const Memory* other) { return other->key == memory.key; };
    return std::ranges::any_of(memory.domain->memories, same) ? -FI_ENOKEY : 0;
}

int register_memory(fid* in, const fi_mr_attr* attributes, std::uint64_t flags, fid_mr** made) {
    namespace later = farside::ofi::later;
    if (void (*const interlude)() = next_interlude.exchange(nullptr)) interlude();
    const std::scoped_lock lock(big_lock);
    auto memory = std::make_unique<Memory>();
    memory->domain = &as<Domain>(in);
    if (rules().is_verbs()) {
        require((flags & mr_uncached) != 0,
                "a key bypasses the cache, so that it can be withdrawn");
        flags &= ~mr_uncached;
    }
    require(!rules().is_cxi() || (memory->domain->counts_matches && !memory->domain->caches_keys),
            "a closed key is made unusable");
    require(attributes->iov_count == 1, "a registration has one range");
    require(
        (attributes->iface == FI_HMEM_SYSTEM && flags == 0) || memory->domain->takes_device_memory,
        "device memory needs FI_HMEM");
    if (std::exchange(until_failure, until_failure - std::min<std::size_t>(until_failure, 1)) == 1)
        return -FI_ENOMEM;
    if (const int error = choose_key(*memory, attributes->requested_key)) return error;

    auto start = reinterpret_cast<std::uintptr_t>(attributes->mr_iov->iov_base);
    std::size_t length = attributes->mr_iov->iov_len;
    if (flags == later::mr_dma_buf) {
        // Any file stands in for a dma-buf.
        const auto& file = as<const later::DmaBufRange>(attributes->mr_iov);
        start = reinterpret_cast<std::uintptr_t>(file.base_address) + file.offset;
        length = file.length;
        memory->dma_buf_view = ::mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, file.fd,
                                      static_cast<off_t>(file.offset));
        if (memory->dma_buf_view == MAP_FAILED) return -FI_EINVAL;
    }
    require(length != 0, "a registration is not empty");
    memory->range = {
        static_cast<std::byte*>(flags != 0 ? memory->dma_buf_view : attributes->mr_iov->iov_base),
        length};

    const std::span<std::byte> pages = whole_pages(memory->range);
    if (totals.pinned_bytes + pages.size() > pin_limit) return -FI_ENOMEM;
    const bool writes =
        rules().is_verbs() || (attributes->access & (FI_READ | FI_RECV | FI_REMOTE_WRITE)) != 0;
    if (::madvise(pages.data(), pages.size(), writes ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) !=
        0) {
        return -EFAULT;
    }

    memory->fid.ops = &memory_basics;
    memory->mem_desc = memory.get();
    memory->access = attributes->access;
    memory->address = start;
    memory->base = rules().has(FI_MR_VIRT_ADDR) ? start : 0;
    memory->enabled = !rules().has(FI_MR_ENDPOINT);
    memory->domain->memories.insert(memory.get());
    all_memories().insert(memory.get());
    ++totals.registrations;
    ++totals.ever_registered;
    totals.pinned_bytes += pages.size();
    *made = memory.release();
    return 0;
}

}  // namespace

fi_ops_mr memory_operations =
    table<fi_ops_mr>([](fi_ops_mr& ops) { ops.regattr = register_memory; });

std::span<std::byte> find_local(const Domain& domain, const void* descriptor,
                                std::span<std::byte> range, std::uint64_t access) {
    if (descriptor == nullptr && !rules().has(FI_MR_LOCAL)) return range;
    const auto found = std::ranges::find(domain.memories, descriptor);
    require(found != domain.memories.end(), "a local buffer has a live descriptor of its domain");
    const Memory& memory = **found;
    const std::size_t offset = reinterpret_cast<std::uintptr_t>(range.data()) - memory.address;
    const std::span reached(memory.range.data() + offset, range.size());
    check_use(memory, reached, access);
    return reached;
}

std::span<std::byte> find_remote(const Domain& domain, const fi_rma_iov& remote,
                                 std::uint64_t access) {
    const auto found = std::ranges::find(domain.memories, remote.key, &Memory::key);
    if (found == domain.memories.end()) {
        require(domain.withdrawn_keys.contains(remote.key),
                "a transfer has a key that was given out");
        return {};
    }
    const std::span range((*found)->range.data() + (remote.addr - (*found)->base), remote.len);
    check_use(**found, range, access);
    return range;
}

Counts counts() {
    const std::scoped_lock lock(big_lock);
    return totals;
}

void fail_registration(std::size_t nth) {
    const std::scoped_lock lock(big_lock);
    until_failure = nth;
}

void during_next_registration(void (*interlude)()) { next_interlude = interlude; }

void limit_pinning(std::size_t bytes) {
    const std::scoped_lock lock(big_lock);
    pin_limit = bytes;
}

}  // namespace strict

// Takes the C library's place in programs that link to this one.
extern "C" int munmap(void* start, std::size_t length) noexcept {  // NOLINT(*-parameter-name)
    {
        const std::scoped_lock lock(strict::big_lock);
        const auto* const first = static_cast<std::byte*>(start);
        for (strict::Memory* memory : strict::all_memories()) {
            memory->stale = memory->stale || (memory->range.data() < first + length &&
                                              first < memory->range.data() + memory->range.size());
        }
    }
    return static_cast<int>(::syscall(SYS_munmap, start, length));
}
