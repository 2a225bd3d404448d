#include "machine.hpp"

#include <fmt/format.h>
#include <sched.h>

#include <fstream>
#include <span>
#include <vector>

#include "control.hpp"

namespace efa {
namespace {

namespace fs = std::filesystem;

// A switch's devices are on the buses after this one. The double of CUDA puts the GPU on the fifth.
std::size_t first_bus_of(std::size_t gpu) { return 0x10 * (gpu + 1); }

std::string pci_address_of(std::size_t nic) {
    return fmt::format("0000:{:02x}:00.0", first_bus_of(nic / nics_per_gpu) + (nic % nics_per_gpu));
}

void write(const fs::path& file, const std::string& text) {
    fs::create_directories(file.parent_path());
    std::ofstream(file) << text;
}

// hwloc writes a set in words of 32 bits, the highest first.
std::string sets(std::span<const unsigned> cpus, unsigned nodes) {
    std::vector<std::uint32_t> words((cpus.back() / 32) + 1);
    for (const unsigned cpu : cpus) words[words.size() - 1 - (cpu / 32)] |= 1U << (cpu % 32);
    return fmt::format(
        R"(cpuset="{0:#010x}" complete_cpuset="{0:#010x}" nodeset="{1:#x}" complete_nodeset="{1:#x}")",
        fmt::join(words, ","), nodes);
}

std::string pci_switch(std::size_t gpu, std::size_t nics) {
    const auto device = [](const std::string& address, const char* kind) {
        return fmt::format(
            R"(<object type="PCIDev" pci_busid="{}" pci_type="{} [0000:0000] [0000:0000] 00"/>)"
            "\n",
            address, kind);
    };
    const std::size_t bus = first_bus_of(gpu);
    std::string devices;
    for (std::size_t nic = gpu * nics_per_gpu; nic < std::min(nics, (gpu + 1) * nics_per_gpu);
         ++nic)
        devices += device(pci_address_of(nic), "0200");
    devices += device(fmt::format("0000:{:02x}:00.0", bus + nics_per_gpu), "0302");
    return fmt::format(
        R"(<object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[{0:02x}-{2:02x}]">
<object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[{1:02x}-{2:02x}]" pci_busid="0000:{0:02x}:00.0" pci_type="0604 [0000:0000] [0000:0000] 00">
{3}</object>
</object>
)",
        bus - 1, bus, bus + nics_per_gpu, devices);
}

std::string socket(unsigned node, std::span<const unsigned> cpus, std::size_t nics) {
    std::string text = fmt::format(R"(<object type="Package" os_index="{0}" {1}>
<object type="NUMANode" os_index="{0}" {1}/>
)",
                                   node, sets(cpus, 1U << node));
    for (const unsigned& cpu : cpus) {
        text += fmt::format("<object type=\"PU\" os_index=\"{}\" {}/>\n", cpu,
                            sets({&cpu, 1}, 1U << node));
    }
    for (std::size_t gpu = node * gpus / 2; gpu < (node + 1) * gpus / 2; ++gpu)
        text += pci_switch(gpu, nics);
    return text + "</object>\n";
}

std::string topology(std::size_t nics) {
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    std::vector<unsigned> cpus;
    for (unsigned cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
    }
    if (cpus.size() == 1) cpus.push_back(cpus[0] + 1);
    const std::size_t half = cpus.size() / 2;
    return fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
<object type="Machine" {} allowed_cpuset="0xf...f" allowed_nodeset="0x3">
{}{}</object>
</topology>
)",
                       sets(cpus, 3), socket(0, std::span(cpus).first(half), nics),
                       socket(1, std::span(cpus).subspan(half), nics));
}

}  // namespace

void describe_machine(const fs::path& folder, std::size_t nics, double link_gigabits) {
    write(folder / "topology.xml", topology(nics));
    write(folder / "class/infiniband_verbs/abi_version", "6\n");
    fs::create_directories(folder / "drivers/efa");
    for (std::size_t nic = 0; nic < nics; ++nic) {
        const fs::path device = folder / "devices" / pci_address_of(nic);
        const fs::path card = folder / "class/infiniband" / fmt::format("efa{}", nic);
        write(card / "ports/1/rate", fmt::format("{} Gb/sec (4X EDR)\n", link_gigabits));
        write(card / "ports/1/state", "4: ACTIVE\n");
        fs::create_directories(device);
        fs::create_directory_symlink(folder / "drivers/efa", device / "driver");
        fs::create_directory_symlink(device, card / "device");
    }
}

}  // namespace efa
