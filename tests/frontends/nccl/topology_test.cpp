#include <gtest/gtest.h>

#include <fstream>

#include "nccl/topology.hpp"

namespace farside::nccl {
namespace {

class NcclTopology : public testing::Test {
  protected:
    void TearDown() override { std::filesystem::remove_all(root_); }

    // Makes the folders of those PCI buses, each with a link of 16 lanes, but the last with 8.
    std::filesystem::path nic(const std::vector<std::string>& buses) const {
        std::filesystem::path folder = root_ / "pci0000:00";
        for (const std::string& bus : buses) {
            std::filesystem::create_directories(folder /= "0000:" + bus + ":00.0");
            std::ofstream(folder / "max_link_width") << (&bus == &buses.back() ? "8\n" : "16\n");
            std::ofstream(folder / "numa_node") << "1\n";
        }
        return folder;
    }

  private:
    std::string name_ = testing::TempDir() + "farside-XXXXXX";
    std::filesystem::path root_ = mkdtemp(name_.data());
};

TEST_F(NcclTopology, DevicesOfOneNicOrOfVirtualOnesNeedNone) {
    EXPECT_EQ(describe_topology({{nic({"01", "02"})}, {"", ""}}), "");
}

TEST_F(NcclTopology, TheFirstNicsLinksAreAsWideAsAllOfTheirLevel) {
    // Two devices on one switch. The second has its NICs under two lower switches.
    const std::string text = describe_topology(
        {{nic({"01", "02", "03", "04"}), nic({"01", "02", "05", "06"}),
          nic({"01", "02", "07", "08"})},
         {nic({"01", "02", "10", "11", "12", "13"}), nic({"01", "02", "20", "21", "22", "23"})}});
    EXPECT_EQ(text, R"(<system version="1">
<cpu numaid="1">
<pci busid="0000:02:00.0">
<pci busid="0000:04:00.0" link_width="24">
</pci>
<pci busid="0000:11:00.0" link_width="32">
<pci busid="0000:13:00.0" link_width="16">
</pci>
</pci>
</pci>
</cpu>
</system>
)");
}

TEST_F(NcclTopology, NcclCanReadItAndAGivenFileStays) {
    ASSERT_EQ(std::getenv("NCCL_TOPO_FILE"), nullptr);
    offer_topology("<ours/>");
    offer_topology("<later/>");
    std::string read;
    std::ifstream(std::getenv("NCCL_TOPO_FILE")) >> read;
    EXPECT_EQ(read, "<ours/>");
    unsetenv("NCCL_TOPO_FILE");
}

}  // namespace
}  // namespace farside::nccl
