#include "farside/key.hpp"

#include <fmt/format.h>

#include <array>
#include <cctype>
#include <fstream>
#include <iostream>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "memory/key.hpp"
#include "transport/address.hpp"

namespace farside::tools {
namespace {

Blob read_bytes(const std::string& file) {
    std::ifstream named;
    if (file != "-") named.open(file, std::ios::binary);
    std::istream& input = file == "-" ? std::cin : named;
    std::string text(MiB, '\0');  // more than any key, and an end to /dev/zero
    input.read(text.data(), std::ssize(text));
    if (input.fail() && !input.eof()) throw_errno("read {:?}", file);
    text.resize(static_cast<std::size_t>(input.gcount()));

    const ByteView raw = std::as_bytes(std::span(text));
    const Blob as_it_is(raw.begin(), raw.end());
    std::erase_if(text, [](unsigned char code) { return std::isspace(code) != 0; });
    return from_hex(text).value_or(as_it_is);
}

void print(const Key& key) {
    constexpr std::array reached_by{"NICs only", "NICs and its owner's CPU",
                                    "NICs, its owner's CPU, and mapping on its host",
                                    "NICs, and copies by its owner's CPU"};
    fmt::print(
        "key, version {}\nengine      {:016x}\nregion      {:016x}\nsize        {} ({} bytes)\n"
        "memory      {}\nrights      {}\nreached by  {}\n",
        Key::envelope.version, key.engine, key.region, format_bytes(key.size), key.size,
        key.type == MemoryType::cuda ? "cuda" : "host", name_of(key.rights),
        reached_by.at(static_cast<std::size_t>(key.backing)));
    for (const Key::OnRail& rail : key.rails) {
        fmt::print("rail {:<7}key {:#x}, base {:#x}, {} ns, {} MB/s\n", rail.rail, rail.key,
                   rail.base, rail.distance.latency_ns, rail.distance.megabytes_per_second);
    }
}

void print(const Address& address) {
    fmt::print("address, version {}\nengine      {:016x}\nhost        {:016x}, network {}\n",
               address.format_version(), address.engine, address.host.machine,
               address.host.network);
    for (std::size_t i = 0; i < address.rails.size(); ++i) {
        const RailAddress& rail = address.rails[i];
        fmt::print("rail {:<7}{} ({}) {}{}endpoint {:02x}\n", i, rail.name, rail.family,
                   rail.ip.text(), rail.ip.empty() ? "" : ", ", fmt::join(rail.endpoint, ""));
    }
}

}  // namespace

void print_key(const std::string& file) {
    const Blob bytes = read_bytes(file);
    if (Address::envelope.starts(bytes)) {
        print(Address::unpack(bytes));
    } else {
        print(Key::unpack(bytes));
    }
}

}  // namespace farside::tools
