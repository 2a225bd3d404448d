// The clocks, and OpenSHMEM's operations. program.cpp has the program's own accesses.

#include "job/races/detector.hpp"

#include "base/bytes.hpp"
#include "base/error.hpp"

namespace farside::job::races {
namespace {

// A longer put waits until its record is in place, and then takes its usual way.
constexpr std::size_t longest_to_carry = 8 * KiB;

Job& checked_size(Job& job) {
    if (job.pes() <= Key::most_pes) return job;
    throw Error("races can be looked for among {} PEs at most; use fewer", Key::most_pes);
}

Effect effect_of(AtomicOp op) {
    if (op == AtomicOp::load) return Effect::read;
    return op == AtomicOp::store ? Effect::write : Effect::update;
}

Range range_of(const void* start, std::size_t bytes) {
    return {reinterpret_cast<std::uintptr_t>(start),
            reinterpret_cast<std::uintptr_t>(start) + bytes};
}

}  // namespace

Detector::Detector(Job& job, std::size_t most_bytes, const Instrumentation* instrumentation,
                   Reporter::LineOf line_of)
    : job_(checked_size(job)),
      instrumentation_(instrumentation),
      inspector_(job, most_bytes, line_of) {}

// Beyond the limit, contexts share numbers. That can hide a race, but never shows a false one.
std::uint16_t Detector::add_context() {
    const std::scoped_lock lock(mutex_);
    if (free_contexts_.empty())
        return static_cast<std::uint16_t>((contexts_++ % (Key::most_contexts - 1)) + 1);
    const std::uint16_t context = free_contexts_.back();
    free_contexts_.pop_back();
    return context;
}

void Detector::remove_context(std::uint16_t context) {
    const std::scoped_lock lock(mutex_);
    free_contexts_.push_back(context);
}

ThreadId Detector::this_thread() const {
    return {static_cast<std::uint16_t>(job_.pe()),
            instrumentation_ == nullptr ? std::uint16_t{0} : instrumentation_->thread_number()};
}

Access Detector::stamp(Site site, Kind kind, Effect effect, bool ticks) {
    Access access{.thread = this_thread(),
                  .site = reporter().number_of(site),
                  .kind = kind,
                  .effect = effect};
    const std::scoped_lock lock(mutex_);
    Thread& thread = threads_[access.thread.number];
    access.time = ticks ? thread.time++ : thread.time;
    access.clock = thread.clock;
    return access;
}

Access Detector::stamp(const Operation& operation, int target, Kind kind, Effect effect) {
    Access access = stamp(operation.site, kind, effect, true);
    access.ends_at_return = operation.blocking == Blocking::yes;
    access.context = operation.context;
    access.target = static_cast<std::uint16_t>(target);
    return access;
}

std::uint8_t Detector::slot_of(SymmetricAddress word) {
    const std::scoped_lock lock(mutex_);
    const auto known =
        static_cast<std::size_t>(std::ranges::find(slotted_words_, word) - slotted_words_.begin());
    if (known < slotted_words_.size()) return word_slots.at(known);
    slotted_words_[words_slotted_ % slotted_words_.size()] = word;
    return word_slots.at(words_slotted_++);
}

VectorClock Detector::release() {
    const ThreadId id = this_thread();
    const std::scoped_lock lock(mutex_);
    Thread& thread = threads_[id.number];
    VectorClock known = *thread.clock;
    known.raise({id}, thread.time++);
    return known;
}

void Detector::learn(const VectorClock& known) {
    const ThreadId id = this_thread();
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<const VectorClock>& clock = threads_[id.number].clock;
    VectorClock joined = *clock;
    joined.join(known);
    if (joined != *clock) clock = std::make_shared<VectorClock>(std::move(joined));
}

bool Detector::is_symmetric(std::uintptr_t address) const {
    const auto found = job_.memory().find(reinterpret_cast<const void*>(address), 1);
    return found && job_.memory().segments()[found->segment].writable;
}

// What has ended in a lone thread's private memory precedes whatever can follow.
void Detector::use_buffer(Access access, Effect effect, const void* first, const Blocks& blocks) {
    if (blocks.empty()) return;
    access.kind = Kind::buffer;
    access.effect = effect;
    access.type = {};
    inspector_.record(access, first, blocks,
                      !access.ends_at_return || has_threads() ||
                          is_symmetric(reinterpret_cast<std::uintptr_t>(first)));
}

void Detector::put(const Operation& operation, const Place& to, const void* from,
                   const Strides& strides, const Channel::Signal* signal) {
    const int pe = signal == nullptr ? to.pe : signal->word.pe;
    Access access = stamp(operation, pe, Kind::transfer, Effect::write);
    if (signal != nullptr) {
        access.slot = signal->atomic.op == AtomicOp::store ? signal_slots.at(signals_set_++)
                                                           : slot_of(signal->word.address);
    }
    use_buffer(access, Effect::read, from, {strides.blocks, strides.block_bytes, strides.from});
    access.ends_at_return = false;
    access.is_one_word = strides.blocks == 1 && strides.block_bytes <= sizeof(std::uint64_t);

    if (!strides.empty()) {
        Request request{access, to.address, {strides.blocks, strides.block_bytes, strides.to}};
        if (strides.blocks == 1 && strides.block_bytes <= longest_to_carry) {
            request.data = {static_cast<const std::byte*>(from), strides.block_bytes};
            inspector_.submit(pe, request);
        } else {
            inspector_.submit(pe, request);
            inspector_.flush();
            operation.channel.put(to, from, strides, operation.blocking);
            if (signal != nullptr) operation.channel.flush();
        }
    }
    if (signal == nullptr) return;
    access.kind = Kind::atomic;
    access.effect = effect_of(signal->atomic.op);
    access.type = {signal->atomic.width, false, operation.in_shared_domain};
    access.value = signal->atomic.operand;
    inspector_.submit(
        pe, {access, signal->word.address, Blocks::of(signal->atomic.width), {}, signal->atomic},
        true);
}

void Detector::get(const Operation& operation, void* to, const Place& from,
                   const Strides& strides) {
    if (strides.empty()) return;
    const Access access = stamp(operation, from.pe, Kind::transfer, Effect::read);
    use_buffer(access, Effect::write, to, {strides.blocks, strides.block_bytes, strides.to});
    // A program that lacks a quiet gets the values that it would without us, and so runs on.
    inspector_.flush_writes();
    if (job_.memory().segments()[from.address.segment].writable) {
        inspector_.submit(
            from.pe, {access, from.address, {strides.blocks, strides.block_bytes, strides.from}});
    }
    operation.channel.get(to, from, strides, operation.blocking);
}

void Detector::atomic(const Operation& operation, const Place& word, const Atomic& atomic,
                      bool floating, void* old) {
    if (!job_.memory().segments()[word.address.segment].writable) {
        get(operation, old, word, {1, atomic.width, 0, 0});
        return;
    }
    Access access = stamp(operation, word.pe, Kind::atomic, effect_of(atomic.op));
    access.slot = slot_of(word.address);
    access.type = {atomic.width, floating, operation.in_shared_domain};
    if (old != nullptr && !access.ends_at_return)
        use_buffer(access, Effect::write, old, Blocks::of(atomic.width));
    Observation seen = inspector_.submit(
        word.pe, {access, word.address, Blocks::of(atomic.width), {}, atomic, old != nullptr});
    if (old == nullptr) return;
    atomic.deliver(seen.old_value, old);
    // Its answer also shows that the writes before a fence have arrived.
    if (access.ends_at_return) access.announce_to(seen.known);
    learn(seen.known);
}

// A fence or quiet covers the operations of all the PE's threads that the caller knows of.
void Detector::mark_known_operations(Event event, std::uint16_t context,
                                     std::span<const int> targets) {
    VectorClock known = release();
    if (event != Event::fenced) inspector_.flush();
    known.for_each(job_.pe(), Event::ran, [&](const Key& ran, Time time) {
        for (const int target : targets)
            known.raise({ran.thread, event, context, static_cast<std::uint16_t>(target)}, time);
    });
    learn(known);
}

void Detector::on_fence(std::uint16_t context) {
    mark_known_operations(Event::fenced, context, std::array{0});
}

void Detector::on_quiet(std::uint16_t context) {
    mark_known_operations(Event::quieted, context, std::array{0});
}

void Detector::on_quiet(std::uint16_t context, std::span<const int> pes) {
    mark_known_operations(Event::quieted_to, context, pes);
}

void Detector::on_barrier() { mark_known_operations(Event::barriered, 0, std::array{0}); }

std::uint64_t Detector::observe(const void* word, std::size_t bytes,
                                const std::function<bool(std::uint64_t)>& awaited) {
    VectorClock known;
    std::uint64_t value = 0;
    inspector_.with_shadow([&](Shadow& shadow) {
        cpu::copy(reinterpret_cast<std::byte*>(&value), static_cast<const std::byte*>(word), bytes);
        shadow.observe(range_of(word, bytes), known, awaited);
    });
    learn(known);
    return value;
}

void Detector::use_lock(Site site, SymmetricAddress lock, Effect effect) {
    const auto home =
        static_cast<int>(lock.offset / sizeof(long) % static_cast<unsigned>(job_.pes()));
    Request request{stamp(site, Kind::lock, effect, true), lock, Blocks::of(1)};
    request.observes = effect == Effect::read;
    learn(inspector_.submit(home, request).known);
}

void Detector::after_locking(Site site, SymmetricAddress lock) {
    use_lock(site, lock, Effect::read);
}

void Detector::before_unlocking(Site site, SymmetricAddress lock) {
    use_lock(site, lock, Effect::update);
    inspector_.flush();
}

// The buffers are in use from the call to the return, so they get the clock of the call, and a time
// that the other members do not learn of.
void Detector::before_collective(Team& team, const Collective& call) {
    const VectorClock mine = release();
    const Access access = stamp(call.site, Kind::buffer, Effect::read, true);
    inspector_.flush();

    struct Sizes {
        std::size_t clock;
        std::size_t source;
    };
    const ByteView contribution = call.contributes ? mine.bytes() : ByteView();
    team.exchange(Sizes{contribution.size(), call.source_blocks.bytes});
    Sizes all{};
    bool all_contribute = true;
    for (int rank = 0; rank < team.size(); ++rank) {
        const auto theirs = team.value_of<Sizes>(rank);
        all = {std::max(all.clock, theirs.clock), all.source + theirs.source};
        all_contribute = all_contribute && theirs.clock != 0;
    }
    const auto use = [&](Effect effect, const void* first, const Blocks& blocks) {
        job_.memory().locate(first, blocks.count, blocks.bytes, blocks.stride, job::Access::read);
        use_buffer(access, effect, first, blocks);
    };
    use(Effect::read, call.source, call.source_blocks);
    use(Effect::write, call.dest, call.concatenates ? Blocks::of(all.source) : call.dest_blocks);

    VectorClock known =
        VectorClock::from(team.combine(contribution, all.clock, [](Blob& lower, ByteView higher) {
            VectorClock both = VectorClock::from(lower);
            both.join(VectorClock::from(higher));
            lower.assign(both.bytes().begin(), both.bytes().end());
        }));
    learn(known);
    if (all_contribute && team.size() == job_.pes()) {
        inspector_.with_shadow(
            [&](Shadow& shadow) { shadow.set_common_knowledge(std::move(known)); });
    }
}

void Detector::on_freed(Site site, os::Bytes block) {
    const Range range = range_of(block.data(), block.size());
    inspector_.record(stamp(site, Kind::buffer, Effect::write, true), {&range, 1}, false);
    inspector_.with_shadow([&](Shadow& shadow) { shadow.clear(range); });
    reporter().on_freed(block.data());
}

}  // namespace farside::job::races
