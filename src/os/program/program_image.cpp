#include "os/program/program_image.hpp"

#include <link.h>

#include <algorithm>
#include <functional>
#include <span>

#include "base/bytes.hpp"

namespace farside::os {
namespace {

using ProgramHeader = ElfW(Phdr);

struct LoadedObject {
    std::uintptr_t base;
    std::span<const ProgramHeader> headers;

    std::uintptr_t start(const ProgramHeader& header) const { return base + header.p_vaddr; }
    std::uintptr_t end(const ProgramHeader& header) const { return start(header) + header.p_memsz; }

    bool holds(std::uintptr_t address) const {
        return std::ranges::any_of(headers, [&](const ProgramHeader& header) {
            return header.p_type == PT_LOAD && start(header) <= address && address < end(header);
        });
    }
    const ProgramHeader* find(ElfW(Word) type) const {
        const auto found = std::ranges::find(headers, type, &ProgramHeader::p_type);
        return found == headers.end() ? nullptr : &*found;
    }
};

// In load order: the executable comes first.
std::vector<LoadedObject> loaded_objects() {
    std::vector<LoadedObject> objects;
    ::dl_iterate_phdr(
        [](dl_phdr_info* info, std::size_t /*size*/, void* list) {
            static_cast<std::vector<LoadedObject>*>(list)->push_back(
                {info->dlpi_addr, {info->dlpi_phdr, info->dlpi_phnum}});
            return 0;
        },
        &objects);
    return objects;
}

template <typename T>
T* at_address(std::uintptr_t address) {
    return reinterpret_cast<T*>(address);
}

std::uint64_t mix(std::uint64_t seed, std::span<const std::byte> bytes) {
    const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return (seed * 31) + std::hash<std::string_view>{}(text);
}

// ELF stores no symbol count. The GNU hash table's last chain ends at the last symbol.
std::size_t count_symbols(const std::uint32_t* gnu_hash) {
    const std::uint32_t first_hashed = gnu_hash[1];
    const std::size_t filter_words = gnu_hash[2] * (sizeof(ElfW(Addr)) / sizeof(std::uint32_t));
    const std::span buckets(gnu_hash + 4 + filter_words, gnu_hash[0]);
    const std::uint32_t* chains = buckets.data() + buckets.size();
    std::uint32_t last = buckets.empty() ? 0 : std::ranges::max(buckets);
    if (last == 0) return 0;
    while ((chains[last - first_hashed] & 1) == 0) ++last;
    return last + 1;
}

void add_defined_symbols(const LoadedObject& object, std::string_view prefix,
                         std::vector<const char*>& names) {
    const ProgramHeader* dynamic = object.find(PT_DYNAMIC);
    if (dynamic == nullptr) return;
    const ElfW(Sym)* symbols = nullptr;
    const char* strings = nullptr;
    std::size_t count = 0;
    for (const auto* entry = at_address<const ElfW(Dyn)>(object.start(*dynamic));
         entry->d_tag != DT_NULL; ++entry) {
        // The loader relocates these entries only where it may write to them.
        const std::uintptr_t value = entry->d_un.d_ptr;
        const std::uintptr_t address = object.holds(value) ? value : object.base + value;
        if (entry->d_tag == DT_SYMTAB) symbols = at_address<const ElfW(Sym)>(address);
        if (entry->d_tag == DT_STRTAB) strings = at_address<const char>(address);
        if (entry->d_tag == DT_HASH) count = at_address<const std::uint32_t>(address)[1];
        if (entry->d_tag == DT_GNU_HASH) count = count_symbols(at_address<std::uint32_t>(address));
    }
    if (symbols == nullptr || strings == nullptr) return;
    for (const auto& symbol : std::span(symbols, count)) {
        const char* name = strings + symbol.st_name;
        if (symbol.st_shndx != SHN_UNDEF && std::string_view(name).starts_with(prefix)) {
            names.push_back(name);
        }
    }
}

}  // namespace

ProgramImage ProgramImage::of_this_process() {
    const LoadedObject program = loaded_objects().front();
    // The loader write-protects the first part of a writable segment after relocating it.
    const ProgramHeader* relocated = program.find(PT_GNU_RELRO);
    ProgramImage image;
    image.fingerprint = mix(0, std::as_bytes(program.headers));
    for (const ProgramHeader& header : program.headers) {
        const std::uintptr_t start = program.start(header);
        const std::uintptr_t end = program.end(header);
        // The notes hold the build ID.
        if (header.p_type == PT_NOTE)
            image.fingerprint = mix(image.fingerprint, between(start, end));
        if (header.p_type != PT_LOAD || (header.p_flags & PF_R) == 0) continue;

        std::uintptr_t writable = (header.p_flags & PF_W) != 0 ? start : end;
        if (relocated != nullptr && program.start(*relocated) < end) {
            writable = std::clamp(program.end(*relocated), writable, end);
        }
        if (start < writable) image.constants.push_back(between(start, writable));
        if (writable < end) {
            const std::uintptr_t first_page = align_down(writable, page_size());
            const std::uintptr_t file_end = align_up(start + header.p_filesz, page_size());
            image.variables.push_back({between(writable, end),
                                       between(first_page, align_up(end, page_size())),
                                       std::max(file_end, first_page) - first_page});
        }
    }
    return image;
}

std::vector<const char*> symbols_defined_before(const void* address, std::string_view prefix) {
    std::vector<const char*> names;
    for (const LoadedObject& object : loaded_objects()) {
        if (object.holds(reinterpret_cast<std::uintptr_t>(address))) break;
        add_defined_symbols(object, prefix, names);
    }
    return names;
}

}  // namespace farside::os
