#include "launcher/options/host_list.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <fstream>
#include <map>
#include <set>
#include <sstream>

#include "base/bytes.hpp"
#include "base/log.hpp"
#include "os/identity.hpp"
#include "os/net/interfaces.hpp"

namespace farside::launcher {
namespace {

constexpr std::size_t longest_file = 16 * MiB;

std::string lower(std::string text) {
    std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
    return text;
}

// "a", "a:2" or "[::1]:2". Its slots are 0 if it gives none.
Host parse_host(const std::string& text) {
    const std::size_t colon = text.rfind(':');
    const bool counted = colon != std::string::npos && colon != 0 &&
                         (text.find(':') == colon || text[colon - 1] == ']');
    std::string name = text.substr(0, counted ? colon : text.size());
    if (name.starts_with('[') && name.ends_with(']')) name = name.substr(1, name.size() - 2);
    // The name goes on to another launcher, and from there to ssh and a shell.
    const auto is_allowed = [](unsigned char c) {
        return std::isalnum(c) != 0 ||
               std::string_view(".-_:@%").find(static_cast<char>(c)) != std::string_view::npos;
    };
    if (name.empty() || name[0] == '-' || !std::ranges::all_of(name, is_allowed))
        throw UsageError(fmt::format("{:?} is not a host; write NAME or NAME:SLOTS", text));
    const std::size_t after_user = name.find('@') + 1;
    return {name.substr(0, after_user) + lower(name.substr(after_user)),
            counted ? parse_count(text.substr(colon + 1), "slots") : 0};
}

std::optional<Host> parse_line(std::string line) {
    line.resize(std::min(line.find('#'), line.size()));
    std::ranges::replace(line, '=', ' ');
    std::istringstream words(line);
    std::string word;
    if (!(words >> word)) return std::nullopt;
    Host host = parse_host(word);
    for (std::string value; words >> word;) {
        word = lower(word);
        const bool has_value = static_cast<bool>(words >> value);
        if (has_value && (word == "slots" || word == "cpu" || word == "count")) {
            if (value == "0") return std::nullopt;
            host.slots = parse_count(value, "slots");
        } else if (has_value && (word == "user" || word == "username")) {
            host.name = parse_host(value + '@' + host.name).name;
        } else if (has_value && (word == "ifhn" || word == "binding" || word == "port")) {
            static std::set<std::string> noted;
            if (noted.insert(word).second) log("note: {}= in a host file is ignored", word);
        } else if (!has_value || (word != "max_slots" && word != "max-slots")) {
            throw UsageError(fmt::format(
                "{:?} is not understood; write NAME, NAME:SLOTS or NAME slots=SLOTS", word));
        }
    }
    return host;
}

HostList merge(const HostList& mentions, int bare_slots) {
    HostList hosts;
    std::map<std::string, std::size_t> indices;
    for (const Host& mention : mentions) {
        const auto [entry, added] = indices.try_emplace(mention.name, hosts.size());
        if (added) {
            hosts.push_back({mention.name, mention.slots == 0 ? bare_slots : mention.slots});
        } else {
            int& slots = hosts[entry->second].slots;
            slots = std::min(std::max(slots, 1) + std::max(mention.slots, 1), most_pes);
        }
    }
    return hosts;
}

}  // namespace

int parse_count(std::string_view text, std::string_view what, int least) {
    int count = 0;
    if (std::from_chars(text.begin(), text.end(), count).ptr == text.end() && count >= least &&
        count <= most_pes)
        return count;
    throw UsageError(
        fmt::format("{:?} is not a number of {} from {} to {}", text, what, least, most_pes));
}

// No name server is asked, since that can take long. A name that is missed is merely handed on.
bool Host::is_this_machine() const {
    const std::string own = lower(os::host_name());
    for (const std::string& known : {own, std::string("localhost")}) {
        if (name == known || name.starts_with(known + '.') || known.starts_with(name + '.'))
            return true;
    }
    return name == "127.0.0.1" || name == "::1" ||
           std::ranges::any_of(os::list_interfaces(), [&](const os::Interface& interface) {
               return std::ranges::count(interface.addresses, name, &os::IpAddress::text) != 0;
           });
}

void append(HostList& hosts, const HostList& more) {
    hosts.insert(hosts.end(), more.begin(), more.end());
    hosts = merge(hosts, 0);
}

HostList parse_host_list(std::string_view text) {
    HostList mentions;
    std::istringstream items{std::string(text) + ','};
    for (std::string item; std::getline(items >> std::ws, item, ',');)
        mentions.push_back(parse_host(item.substr(0, item.find_last_not_of(' ') + 1)));
    return merge(mentions, 1);
}

HostList read_host_file(const std::string& path, int bare_slots) {
    std::ifstream file(path, std::ios::binary);
    std::string text(longest_file + 1, '\0');
    file.read(text.data(), static_cast<std::streamsize>(text.size()));
    if (!file.is_open() || file.bad())
        throw UsageError(fmt::format("cannot read {:?}: {}", path, std::strerror(errno)));
    text.resize(static_cast<std::size_t>(file.gcount()));
    if (text.size() > longest_file)
        throw UsageError(
            fmt::format("{:?} is over {}; is it a host file?", path, format_bytes(longest_file)));
    if (text.find('\0') != std::string::npos)
        throw UsageError(
            fmt::format("{:?} has zero bytes, as UTF-16 does; save it as UTF-8", path));
    if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
    if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');

    HostList mentions;
    std::istringstream lines(text);
    int number = 1;
    for (std::string line; std::getline(lines, line); ++number) {
        try {
            if (const std::optional<Host> host = parse_line(line)) mentions.push_back(*host);
        } catch (const UsageError& error) {
            throw UsageError(fmt::format("{:?}, line {}: {}", path, number, error.what()));
        }
    }
    if (mentions.empty())
        throw UsageError(fmt::format("{:?} names no host; write one on each line", path));
    return merge(mentions, bare_slots);
}

}  // namespace farside::launcher
