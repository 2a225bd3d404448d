#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <regex>
#include <set>
#include <sstream>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "base/settings.hpp"

namespace farside {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Settings read(std::vector<const char*> environment) {
    environment.push_back(nullptr);
    return Settings::read(environment.data());
}

TEST(Bytes, ParsesTheFormsOfTheSpecification) {
    EXPECT_EQ(parse_bytes("0"), 0U);
    EXPECT_EQ(parse_bytes("4097"), 4097U);
    EXPECT_EQ(parse_bytes("20m"), 20971520U);
    EXPECT_EQ(parse_bytes("3.1M"), 3250586U);
    EXPECT_EQ(parse_bytes(".5m"), 512 * KiB);
    EXPECT_EQ(parse_bytes("20kk"), 20 * KiB);
    EXPECT_EQ(parse_bytes("2GB"), 2 * GiB);
    EXPECT_EQ(parse_bytes("1T"), 1024 * GiB);
}

TEST(Bytes, RefusesAnythingElse) {
    for (const char* text :
         {"", "m", "-1", "-0", "12x", "1,5g", "nan", "inf", "1e30", "9999999t", "0x10"}) {
        EXPECT_EQ(parse_bytes(text), std::nullopt) << text;
    }
}

TEST(Bytes, Formats) {
    EXPECT_EQ(format_bytes(1023), "1023 B");
    EXPECT_EQ(format_bytes(3 * GiB / 2), "1.5 GiB");
    EXPECT_EQ(format_bytes(SIZE_MAX), "16 EiB");
}

TEST(Settings, OldNamesAreFallbacks) {
    EXPECT_EQ(read({"SMA_SYMMETRIC_SIZE=1k"}).heap_size, KiB);
    EXPECT_EQ(read({"SMA_SYMMETRIC_SIZE=junk", "SHMEM_SYMMETRIC_SIZE=2k"}).heap_size, 2 * KiB);
    EXPECT_TRUE(read({"SMA_DEBUG="}).debug);
    EXPECT_FALSE(read({"=1", "SHMEM_DEBUGGER=1"}).debug);
}

TEST(Settings, AnInvalidValueIsNamedWithTheValidOnes) {
    EXPECT_THAT(
        [] { read({"FARSIDE_WAIT=sl\neep"}); },
        ThrowsMessage<Error>(AllOf(HasSubstr(R"(FARSIDE_WAIT="sl\neep")"), HasSubstr("spin"))));
    EXPECT_THAT([] { read({"FARSIDE_TRANSPORT=pigeon"}); },
                ThrowsMessage<Error>(HasSubstr("pigeon")));
}

TEST(Settings, PortsAndAddressesAreReadAsPeopleWriteThem) {
    using testing::FieldsAre;
    using testing::Optional;
    using testing::Pair;
    EXPECT_THAT(read({"FARSIDE_PORTS=1-65535"}).ports, Optional(FieldsAre(1, 65535)));
    EXPECT_THAT(read({"FARSIDE_PORTS=7000"}).ports, Optional(FieldsAre(7000, 7000)));
    EXPECT_THAT(read({"FARSIDE_ADVERTISE=a:1, 10.1.0.5,fd00::5,[fd00::5]:7,[::1]"}).advertised,
                ElementsAre(Pair("a", 1), Pair("10.1.0.5", 0), Pair("fd00::5", 0),
                            Pair("fd00::5", 7), Pair("::1", 0)));
    for (const char* const bad : {"FARSIDE_PORTS=0", "FARSIDE_PORTS=9-8", "FARSIDE_PORTS=1-65536",
                                  "FARSIDE_PORTS=7-", "FARSIDE_PORTS=7,8", "FARSIDE_ADVERTISE=a:",
                                  "FARSIDE_ADVERTISE=a:65536", "FARSIDE_ADVERTISE=,"}) {
        const std::string_view name(bad, std::string_view(bad).find('='));
        EXPECT_THAT([&] { read({bad}); }, ThrowsMessage<Error>(HasSubstr(std::string(name))))
            << bad;
    }
}

TEST(Settings, AMisspeltNameLeadsToTheNearest) {
    EXPECT_THAT(read({"FARSIDE_TRANSPROT=shm", "FARSIDE_WAIT=spin", "FARSIDE_DEBUG=1"}).warnings,
                ElementsAre(HasSubstr("did you mean FARSIDE_TRANSPORT?"),
                            HasSubstr("did you mean SHMEM_DEBUG?")));
}

TEST(Settings, TheManualListsExactlyTheTable) {
    const auto names_in = [](std::istream&& text, const std::regex& row) {
        std::set<std::string> names;
        std::smatch match;
        for (std::string line; std::getline(text, line);) {
            if (std::regex_search(line, match, row)) names.insert(match[1]);
        }
        return names;
    };
    const auto table =
        names_in(std::istringstream(Settings::describe(nullptr)), std::regex("^([A-Z_]+) "));
    EXPECT_THAT(table, testing::Contains("SHMEM_INFO"));
    EXPECT_EQ(
        names_in(std::ifstream(SOURCE_DIR "/docs/settings.md"), std::regex(R"(^\| `([A-Z_]+)`)")),
        table);
}

}  // namespace
}  // namespace farside
