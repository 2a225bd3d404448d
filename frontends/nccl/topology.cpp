#include "nccl/topology.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <set>

#include "base/log.hpp"
#include "os/memory/memory_file.hpp"

namespace farside::nccl {
namespace {

using std::filesystem::path;

int number_in(const path& file, int otherwise) {
    int number = 0;
    return std::ifstream(file) >> number ? number : otherwise;
}

// As in 0000:10:1b.0.
bool is_pci_function(const path& folder) {
    const std::string name = folder.filename();
    return name.size() == 12 && name[4] == ':' && name[7] == ':' && name[10] == '.';
}

// The NIC and the switches above it, from the top. NCCL names a switch by its upper port.
std::vector<path> nodes_down_to(path folder) {
    std::vector<path> nodes;
    for (; is_pci_function(folder); folder = folder.parent_path().parent_path()) {
        nodes.insert(nodes.begin(), folder);
        if (!is_pci_function(folder.parent_path())) break;
    }
    return nodes;
}

int link_width_of(const path& node) {
    const int own = number_in(node / "max_link_width", 0);
    const int narrowest = std::min(own, number_in(node.parent_path() / "max_link_width", own));
    return narrowest == 0 ? 16 : narrowest;  // as NCCL takes it
}

struct Node {
    int link_width = 0;  // 0 leaves it to NCCL
    std::map<std::string, Node> below;
};

// NCCL fills in all else about a node from /sys.
void write_nodes(std::string& text,
                 const Node& parent) {  // NOLINT(*-no-recursion): PCI trees are shallow
    for (const auto& [address, node] : parent.below) {
        text += fmt::format(
            R"(<pci busid="{}"{}>)"
            "\n",
            address,
            node.link_width == 0 ? "" : fmt::format(R"( link_width="{}")", node.link_width));
        write_nodes(text, node);
        text += "</pci>\n";
    }
}

}  // namespace

std::string describe_topology(const std::vector<std::vector<path>>& devices) {
    std::map<int, Node> by_numa_node;
    for (const std::vector<path>& nics : devices) {
        std::vector<std::vector<path>> chains(nics.size());
        std::ranges::transform(nics, chains.begin(), nodes_down_to);
        if (nics.size() < 2 || std::ranges::any_of(chains, &std::vector<path>::empty)) continue;
        Node* node = &by_numa_node[number_in(chains[0][0] / "numa_node", -1)];
        // At each level, the first NIC's link stands for all the links that the device has there.
        for (std::size_t level = 0; level < chains[0].size(); ++level) {
            std::set<path> links;
            for (const std::vector<path>& chain : chains)
                links.insert(chain[std::min(level, chain.size() - 1)]);
            if (level + 1 == chains[0].size()) links = {nics.begin(), nics.end()};
            node = &node->below[chains[0][level].filename()];
            if (links.size() == 1) continue;
            int width = 0;
            for (const path& link : links) width += link_width_of(link);
            node->link_width = std::max(node->link_width, width);
        }
    }
    if (by_numa_node.empty()) return "";
    std::string text = "<system version=\"1\">\n";
    for (const auto& [number, cpu] : by_numa_node) {
        text += fmt::format("<cpu numaid=\"{}\">\n", number);
        write_nodes(text, cpu);
        text += "</cpu>\n";
    }
    return text + "</system>\n";
}

void offer_topology(const std::string& text) {
    if (text.empty()) return;
    std::error_code missing;
    if (std::getenv("NCCL_TOPO_FILE") != nullptr ||
        std::filesystem::exists("/var/run/nvidia-topologyd/virtualTopology.xml", missing)) {
        log("NCCL has a topology file already, which decides how it rates a device of several "
            "NICs");
        return;
    }
    // NCCL reads it for each communicator, and so may child processes.
    static const auto* const file = new os::MemoryFile("farside-topology", text.size());
    std::string copy = text;
    file->write(0, std::as_writable_bytes(std::span(copy)));
    const std::string name = fmt::format("/proc/{}/fd/{}", ::getpid(), file->fd());
    ::setenv("NCCL_TOPO_FILE", name.c_str(), 1);
    log("NCCL_TOPO_FILE={} rates each device by all its NICs", name);
}

}  // namespace farside::nccl
