#include "armci/collectives.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <string_view>

#include "armci/arguments.hpp"
#include "base/error.hpp"
#include "job/collectives/collectives.hpp"
#include "job/collectives/reductions.hpp"

namespace farside::armci {
namespace {

using cpu::ReduceOp;

struct Operator {
    enum class Operand : std::uint8_t { value, magnitude, truth };

    std::string_view name;
    cpu::ReduceOp op;
    Operand operand = Operand::value;
};

// A name comes before those that it starts with.
constexpr std::array<Operator, 15> operators{{
    {"+", cpu::ReduceOp::sum},
    {"*", cpu::ReduceOp::product},
    {"min", cpu::ReduceOp::min},
    {"max", cpu::ReduceOp::max},
    {"absmin", cpu::ReduceOp::min, Operator::Operand::magnitude},
    {"absmax", cpu::ReduceOp::max, Operator::Operand::magnitude},
    {"&&", cpu::ReduceOp::min, Operator::Operand::truth},
    {"land", cpu::ReduceOp::min, Operator::Operand::truth},
    {"||", cpu::ReduceOp::max, Operator::Operand::truth},
    {"lor", cpu::ReduceOp::max, Operator::Operand::truth},
    {"&", cpu::ReduceOp::bit_and},
    {"band", cpu::ReduceOp::bit_and},
    {"|", cpu::ReduceOp::bit_or},
    {"bor", cpu::ReduceOp::bit_or},
    {"or", cpu::ReduceOp::bit_or},
}};

const Operator& find_operator(const char* text, std::span<const Operator> known) {
    for (const Operator& each : known) {
        if (std::strncmp(required(text, "op"), each.name.data(), each.name.size()) == 0)
            return each;
    }
    std::string names;
    for (const Operator& each : known) names += fmt::format(" {}", each.name);
    throw Error("{:?} is not an operator; use one of{}", std::string_view(text, ::strnlen(text, 8)),
                names);
}

template <typename Visit>
void with_type(NumberType type, Visit visit) {
    if (type == NumberType::i32) visit(std::int32_t{});
    if (type == NumberType::i64) visit(std::int64_t{});
    if (type == NumberType::real) visit(float{});
    if (type == NumberType::real_double) visit(double{});
}

template <typename T>
T magnitude_of(T value) {
    if constexpr (std::integral<T>) {
        const auto bits = static_cast<std::make_unsigned_t<T>>(value);
        return static_cast<T>(value < 0 ? 0 - bits : bits);
    } else {
        return std::abs(value);
    }
}

void prepare(os::Bytes values, Operator::Operand operand, NumberType type) {
    if (operand == Operator::Operand::value) return;
    with_type(type, [&]<typename T>(T /*type*/) {
        for (T& value : std::span(reinterpret_cast<T*>(values.data()), values.size() / sizeof(T)))
            value = operand == Operator::Operand::truth ? static_cast<T>(value != 0)
                                                        : magnitude_of(value);
    });
}

template <typename Visit>
void for_each_part(os::Bytes whole, std::size_t longest, Visit visit) {
    for (std::size_t at = 0; at < whole.size(); at += longest)
        visit(whole.subspan(at, std::min(longest, whole.size() - at)));
}

}  // namespace

void Collectives::broadcast(job::Team& team, os::Bytes buffer, int root) const {
    if (team.size() == 1) return;
    if (!team.is_mapped() && !buffer.empty() && buffer.size() <= job::Team::longest_to_combine) {
        team.spread(buffer, root, false);
        return;
    }
    for_each_part(buffer, staging_.size(), [&](os::Bytes part) {
        if (team.rank() == root) std::ranges::copy(part, staging_.begin());
        job::broadcast(team, staging_.data(), staging_.data(), part.size(), root, false);
        if (team.rank() != root) std::copy_n(staging_.begin(), part.size(), part.begin());
    });
}

void Collectives::reduce(job::Team& team, void* values, std::size_t count, const char* op,
                         NumberType type) const {
    const Operator& found = find_operator(op, operators);
    const cpu::ReduceKernel kernel = cpu::reduce_kernel(found.op, type);
    if (kernel.combine == nullptr)
        throw Error(R"({:?} works on the bits of integers; use "&&" or "||" on reals)", found.name);
    for_each_part(as_bytes(values, count * kernel.element_size, "values"), staging_.size(),
                  [&](os::Bytes part) {
                      const os::Bytes staged = staging_.first(part.size());
                      std::ranges::copy(part, staged.begin());
                      prepare(staged, found.operand, type);
                      job::reduce(team, staged.data(), staged.data(),
                                  part.size() / kernel.element_size, kernel);
                      std::ranges::copy(staged, part.begin());
                  });
}

void Collectives::select(job::Team& team, os::Bytes record, const char* op, NumberType type,
                         bool contribute) const {
    const bool lowest =
        find_operator(op, std::span(operators).subspan(2, 2)).op == cpu::ReduceOp::min;
    with_type(type, [&]<typename T>(T mine) {
        if (record.size() < sizeof mine) {
            throw Error(
                "a record of {} bytes cannot start with a number of {}; give its size in bytes",
                record.size(), sizeof mine);
        }
        if (contribute) std::memcpy(&mine, record.data(), sizeof mine);
        team.exchange(contribute ? std::optional(mine) : std::nullopt);
        std::optional<T> best;
        int winner = 0;
        for (int member = 0; member < team.size(); ++member) {
            const auto theirs = team.value_of<std::optional<T>>(member);
            if (!theirs || (best && !(lowest ? *theirs < *best : *theirs > *best))) continue;
            best = theirs;
            winner = member;
        }
        if (best) broadcast(team, record, winner);
    });
}

}  // namespace farside::armci
