#include "job/races/reporter.hpp"

#include <fmt/format.h>

#include "base/log.hpp"
#include "os/program/source_line.hpp"

namespace farside::job::races {
namespace {

constexpr std::string_view report_name = "report of a race";

template <typename... Fields>
Blob encode(const Fields&... fields) {
    Blob bytes;
    Encoder{bytes}(fields...);
    return bytes;
}

}  // namespace

std::uint32_t Reporter::number_of(Site site) {
    const std::scoped_lock lock(mutex_);
    const auto [entry, added] =
        site_numbers_.try_emplace(site, static_cast<std::uint32_t>(sites_.size()));
    if (added) sites_.push_back(site);
    return entry->second;
}

void Reporter::on_allocated(os::Bytes block, Site site) {
    const std::scoped_lock lock(mutex_);
    blocks_[os::start_of(block)] = {block, site};
}

void Reporter::on_freed(const void* block) {
    const std::scoped_lock lock(mutex_);
    blocks_.erase(reinterpret_cast<std::uintptr_t>(block));
}

void Reporter::on_race(const Access& earlier, const Access& later, std::uintptr_t address) {
    const std::scoped_lock lock(mutex_);
    if (!found_
             .insert({{earlier.thread.pe, earlier.site},
                      {later.thread.pe, later.site},
                      earlier.is_trusted_by(later)})
             .second)
        return;
    std::optional<Block> block;
    if (const auto next = blocks_.upper_bound(address); next != blocks_.begin()) {
        const auto& [start, before] = *std::prev(next);
        if (address - start < before.bytes.size()) block = before;
    }
    reporting_.post([=, this] { report(earlier, later, address, block); });
}

const SiteText& Reporter::text_of(const Access& access) {
    const SiteName name(access.thread.pe, access.site);
    if (const auto known = texts_.find(name); known != texts_.end()) return known->second;
    const Blob answer =
        messenger_.await(messenger_.ask(access.thread.pe, Topic::site, encode(access.site)));
    SiteText& text = texts_[name];
    Decoder{answer, report_name}(text);
    return text;
}

std::string Reporter::name_memory(std::uintptr_t address, const std::optional<Block>& block) const {
    if (block) {
        return fmt::format("byte {} of the block of {} bytes from {} at {}",
                           address - os::start_of(block->bytes), block->bytes.size(),
                           block->site.routine, line_of_(block->site.caller));
    }
    const std::optional<os::Variable> variable = os::variable_at(address);
    if (!variable) return fmt::format("the buffer at {:#x}", address);
    return variable->offset == 0 ? fmt::format("`{}`", variable->name)
                                 : fmt::format("byte {} of `{}`", variable->offset, variable->name);
}

void Reporter::report(const Access& earlier, const Access& later, std::uintptr_t address,
                      const std::optional<Block>& block) {
    const SiteText& first = text_of(earlier);
    const SiteText& second = text_of(later);
    const bool is_race = !earlier.is_trusted_by(later);
    const auto [low, high] = std::minmax(first.line, second.line);
    const std::string lines = fmt::format("{}\n{}\n{}", low, high, is_race);
    if (!sent_.insert(lines).second) return;
    const std::string text =
        fmt::format("{} {}, on PE {}\n  {}\n  {}\n  To order them, {}.",
                    is_race ? "data race on" : "warning: no quiet completes a write to",
                    name_memory(address, block), pe_, describe(earlier, first),
                    describe(later, second), advise(earlier, later));
    messenger_.post(0, Topic::report, encode(lines, text, is_race), true);
}

void Reporter::handle(const Messenger::Message& message) {
    Decoder decode(message.body, report_name);
    if (message.topic == Topic::site) {
        std::uint32_t number = 0;
        decode(number);
        const std::scoped_lock lock(mutex_);
        decode.require(number < sites_.size());
        messenger_.answer(message, [this, site = sites_[number]] {
            return encode(SiteText{site.routine, line_of_(site.caller)});
        });
    } else if (message.topic == Topic::report) {
        std::string lines;
        std::string text;
        bool is_race = false;
        decode(lines, text, is_race);
        reporting_.post([=, this] {
            if (!printed_.insert(lines).second) return;
            log_line(text);
            if (is_race) ++races_;
        });
    } else {
        reporting_.post([this, message] {
            messenger_.flush();
            messenger_.answer(message, [count = races_] { return encode(count); });
        });
    }
}

std::uint64_t Reporter::drain(int pe) {
    std::uint64_t printed = 0;
    const Blob answer = messenger_.await(messenger_.ask(pe, Topic::drain, {}));
    Decoder{answer, report_name}(printed);
    return printed;
}

// PE 0 comes first too, because its own reports join the end of its queue.
std::uint64_t Reporter::drain_all() {
    for (int pe = 0; pe < pes_; ++pe) drain(pe);
    return drain(0);
}

}  // namespace farside::job::races
