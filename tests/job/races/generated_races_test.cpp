// Generates programs from a seed. Each case in one has two accesses to its own variable, and some
// steps between them, from which the specification's rules give the verdict.

#include <fmt/format.h>

#include <array>
#include <random>
#include <regex>
#include <set>

#include "job/shell.hpp"

namespace {

struct Use {
    const char* code = "";  // {0} is the context, {1} the variable and {2} its PE
    bool writes = false;
    bool ends_at_return = false;
    bool fenced = false;  // fences order it
    bool atomic = false;
    bool plain = false;
};
constexpr std::array<Use, 15> uses{{
    {"{1}[2] = 1;", true, true, false, false, true},
    {"sink += {1}[2];", false, true, false, false, true},
    {"memset({1} + 1, 0, 24);", true, true, false, false, true},
    {"shmem_ctx_long_p({0}, {1} + 2, 1, {2});", true, false, true},
    {"shmem_ctx_long_put({0}, {1}, zeroes, LENGTH, {2});", true, false, true},
    {"shmem_ctx_putmem_nbi({0}, (char*){1} + 19, zeroes, 3, {2});", true, false, true},
    {"shmem_ctx_long_iput({0}, {1}, zeroes, 2, 1, 5, {2});", true, false, true},
    {"shmem_ctx_long_put_signal({0}, {1}, zeroes, 4, &unread, 1, SHMEM_SIGNAL_ADD, {2});", true,
     false, true},
    {"sink += shmem_ctx_long_g({0}, {1} + 2, {2});", false, true, false},
    {"shmem_ctx_long_iget({0}, (long[3]){{0}}, {1} + 4, 1, -2, 3, {2});", false, true, false},
    {"shmem_ctx_long_get_nbi({0}, next++, {1} + 2, 1, {2});", false, false, false},
    {"shmem_ctx_long_atomic_add({0}, {1} + 2, 1, {2});", true, false, true, true},
    {"shmem_ctx_long_atomic_set({0}, {1} + 2, 1, {2});", true, false, true, true},
    {"sink += shmem_ctx_long_atomic_fetch({0}, {1} + 2, {2});", false, true, true, true},
    {"shmem_ctx_long_atomic_swap_nbi({0}, next++, {1} + 2, 1, {2});", true, false, true, true},
}};

// What the first PE does after its access, and then how the second PE hears of it.
enum class Completion : std::uint8_t {
    none,
    fence,
    quiet,
    other_quiet,
    pe_quiet,
    other_pe_quiet,
    count
};
enum class Link : std::uint8_t {
    none,
    sync,
    barrier,
    team,
    flag,
    failed_test,
    relay,
    lock,
    reduction,
    broadcast,
    late_broadcast,
    count
};

struct Case {
    int number;
    const Use* first;
    const Use* second;
    int owner, first_pe, second_pe;
    bool first_has_context, second_has_context;
    Completion completion;
    Link link;

    int third_pe() const {
        return first_pe == second_pe ? (first_pe + 1) % 3 : 3 - first_pe - second_pe;
    }

    bool first_ends() const {
        if (first->ends_at_return || completion == Completion::quiet ||
            completion == Completion::pe_quiet)
            return true;
        if (link == Link::barrier || link == Link::lock) return !first_has_context;
        if (completion != Completion::fence || !first->fenced) return false;
        // A flag follows the data only if it has the same target.
        if (link == Link::flag || link == Link::failed_test) return second_pe == owner;
        return link == Link::relay && third_pe() == owner;
    }
    bool is_fenced() const {
        const bool heard = first_pe == second_pe;
        return heard && completion == Completion::fence && first->fenced && second->fenced &&
               first_has_context == second_has_context;
    }
    bool is_linked() const {
        if (first_pe == second_pe) return true;
        if (link == Link::team) return third_pe() == 2;
        return link != Link::none && link != Link::late_broadcast;
    }
    bool races() const {
        const bool conflict =
            (first->writes || second->writes) && !(first->atomic && second->atomic);
        const bool only_warned =
            link == Link::barrier && first->fenced && second->plain && !second->writes;
        return conflict && !(first_ends() && is_linked()) && !is_fenced() && !only_warned;
    }
};

Case draw(int number, std::mt19937& random) {
    const auto below = [&](auto limit) {
        return static_cast<int>(random() % static_cast<unsigned>(limit));
    };
    Case made{number,
              &uses.at(random() % uses.size()),
              &uses.at(random() % uses.size()),
              below(3),
              below(3),
              below(3),
              below(2) == 0,
              below(2) == 0,
              static_cast<Completion>(below(Completion::count)),
              static_cast<Link>(below(Link::count))};
    if (made.first->plain) made.first_pe = made.owner;
    if (made.second->plain) made.second_pe = made.owner;
    if (made.first_pe == made.second_pe && made.link == Link::lock) made.link = Link::none;
    return made;
}

// The first access is on line 100 * number + 1, and the second on the line with 2.
std::string write_case(const Case& c) {
    const auto context = [](bool own) { return own ? "context" : "SHMEM_CTX_DEFAULT"; };
    const char* const ctx = context(c.first_has_context);
    const std::string variable = c.number % 2 == 0 ? fmt::format("globals[{}]", c.number)
                                                   : fmt::format("heap[{}]", c.number);
    const auto on = [](int pe, const std::string& code) {
        return fmt::format("if (me == {}) {{ {} }}\n", pe, code);
    };
    const auto access = [&](int pe, const Use& use, bool own_context, int line) {
        return fmt::format("#line {}\n", (100 * c.number) + line) +
               on(pe, fmt::format(fmt::runtime(use.code), context(own_context), variable, c.owner));
    };
    const auto set = [&](int flag, int pe) {
        return fmt::format("shmem_ctx_int_atomic_set({}, &flags[{}][{}], 1, {});", ctx, c.number,
                           flag, pe);
    };
    const auto wait = [&](int flag) {
        return fmt::format("shmem_int_wait_until(&flags[{}][{}], SHMEM_CMP_EQ, 1);", c.number,
                           flag);
    };
    const auto pe_quiet = [&](int pe) {
        return fmt::format("shmem_ctx_pe_quiet({}, (int[]){{{}}}, 1);", ctx, pe);
    };
    const auto broadcast = [](int root) {
        return fmt::format("shmem_long_broadcast(SHMEM_TEAM_WORLD, &result, zeroes, 1, {});\n",
                           root);
    };

    const std::array<std::string, 6> completions{
        "",
        fmt::format("shmem_ctx_fence({});", ctx),
        fmt::format("shmem_ctx_quiet({});", ctx),
        fmt::format("shmem_ctx_quiet({});", context(!c.first_has_context)),
        pe_quiet(c.owner),
        pe_quiet((c.owner + 1) % 3)};
    const std::array<std::string, 11> links{
        "",
        "shmem_sync_all();\n",
        "shmem_barrier_all();\n",
        "if (me < 2) shmem_team_sync(first_two);\n",
        on(c.first_pe, set(0, c.second_pe)) + on(c.second_pe, wait(0)),
        on(c.first_pe, set(0, c.second_pe)) +
            on(c.second_pe,
               fmt::format("while (shmem_int_test(&flags[{}][0], SHMEM_CMP_EQ, 0));", c.number)),
        on(c.first_pe, set(0, c.third_pe())) + on(c.third_pe(), wait(0) + set(1, c.second_pe)) +
            on(c.second_pe, wait(1)),
        on(c.first_pe, "shmem_clear_lock(&lock);") +
            on(c.second_pe, "shmem_set_lock(&lock); shmem_clear_lock(&lock);"),
        "shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &result, zeroes, 1);\n",
        broadcast(c.first_pe),
        broadcast(c.second_pe)};
    return (c.link == Link::lock ? on(c.first_pe, "shmem_set_lock(&lock);") : "") +
           "shmem_barrier_all();\n" + access(c.first_pe, *c.first, c.first_has_context, 1) +
           fmt::format("#line {}\n", (100 * c.number) + 10) +
           on(c.first_pe, completions.at(static_cast<std::size_t>(c.completion))) +
           links.at(static_cast<std::size_t>(c.link)) +
           access(c.second_pe, *c.second, c.second_has_context, 2) +
           "shmem_ctx_quiet(context); shmem_barrier_all();\n";
}

constexpr int cases = 300;
constexpr const char* prologue = R"(#include <shmem.h>
#include <string.h>
enum { CASES = 301, LENGTH = 1100 };
static long globals[CASES][LENGTH], zeroes[LENGTH], result, lock;
static int flags[CASES][2];
static uint64_t unread;
int main(void) {
shmem_init();
const int me = shmem_my_pe();
long (*heap)[LENGTH] = shmem_calloc(CASES, sizeof *heap), fetched[2 * CASES], *next = fetched;
volatile long sink = 0;
shmem_ctx_t context;
shmem_ctx_create(0, &context);
shmem_team_t first_two;
shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, 2, NULL, 0, &first_two);
)";

void expect_known_verdicts(unsigned seed, bool instrumented, const std::string& transport) {
    std::mt19937 random(seed);
    std::string source = prologue;
    std::vector<Case> all;
    for (int number = 1; number <= cases; ++number)
        source += write_case(all.emplace_back(draw(number, random)));
    const Outcome outcome = shell(fmt::format(
        "cat >cases.c <<'END'\n{}shmem_finalize();\n}}\nEND\noshcc -g {} cases.c &&"
        " FARSIDE_CHECK=races FARSIDE_RAILS=lo FARSIDE_TRANSPORT={} oshrun -n 3 ./a.out",
        source, instrumented ? "--races" : "", transport));
    EXPECT_EQ(outcome.status, 66) << outcome;

    std::multiset<int> reported;
    const std::regex report("data race on .*\n.* at cases.c:([0-9]+) .*\n.* at cases.c:([0-9]+) ");
    for (auto found = std::sregex_iterator(outcome.err.begin(), outcome.err.end(), report);
         found != std::sregex_iterator(); ++found) {
        const int one = std::stoi((*found)[1]);
        EXPECT_EQ(one + std::stoi((*found)[2]), (one / 100 * 200) + 3) << found->str();
        reported.insert(one / 100);
    }
    for (const Case& each : all) {
        const bool visible = instrumented || (!each.first->plain && !each.second->plain);
        EXPECT_EQ(reported.count(each.number), visible && each.races() ? 1 : 0)
            << "seed " << seed << ":\n"
            << write_case(each);
    }
    EXPECT_THAT(reported.size(),
                testing::AllOf(testing::Gt(cases / 10), testing::Lt(cases * 7 / 10)));
}

TEST(GeneratedRaces, AreFoundWithoutRecompiling) {
    expect_known_verdicts(1, false, "auto");
    expect_known_verdicts(2, false, "tcp");
}

TEST(GeneratedRaces, AreFoundWithLoadsAndStores) {
    if (sanitized) GTEST_SKIP() << "--races cannot be combined with a sanitizer";
    expect_known_verdicts(3, true, "auto");
    expect_known_verdicts(6, true, "tcp");
}

}  // namespace
