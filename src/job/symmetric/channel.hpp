#pragma once

#include <concepts>
#include <cstddef>
#include <memory>

#include "base/codec.hpp"
#include "cpu/access.hpp"
#include "job/network.hpp"
#include "job/symmetric/symmetric_memory.hpp"
#include "rma/engine.hpp"

namespace farside::job {

// Whether a call waits until its local buffer is free, or filled. If not, a flush does.
enum class Blocking : bool { no, yes };

// One-sided operations on symmetric memory, with their own fence and flush. On a PE that is mapped
// here they are loads and stores, and the rest go to a stream. Threads may share one.
class Channel {
  public:
    Channel() = default;
    // `network` is null if every PE is mapped.
    explicit Channel(Network* network);

    void put(const Place& to, const void* from, std::size_t bytes, Blocking blocking) {
        if (to.mapped == nullptr) {
            put_remote(to, from, bytes, blocking);
            return;
        }
        cpu::copy(to.mapped, static_cast<const std::byte*>(from), bytes);
    }
    void get(void* to, const Place& from, std::size_t bytes, Blocking blocking) {
        if (from.mapped == nullptr) {
            get_remote(to, from, bytes, blocking);
            return;
        }
        cpu::copy(static_cast<std::byte*>(to), from.mapped, bytes);
        cpu::finish_loads();
    }
    void put(const Place& to, const void* from, const Strides& strides, Blocking blocking) {
        if (to.mapped == nullptr) {
            transfer(to, true, from, strides, blocking);
            return;
        }
        cpu::copy_strided(to.mapped, static_cast<const std::byte*>(from), strides);
    }
    void get(void* to, const Place& from, const Strides& strides, Blocking blocking) {
        if (from.mapped == nullptr) {
            transfer(from, false, to, strides, blocking);
            return;
        }
        cpu::copy_strided(static_cast<std::byte*>(to), from.mapped, strides);
        cpu::finish_loads();
    }
    // Blocking, and from a region that is not symmetric.
    void get(os::Bytes to, rma::RemoteRegion& from, std::size_t offset);

    struct Signal {
        Place word;
        Atomic atomic;
    };
    void put_signal(const Place& to, const void* from, std::size_t bytes, const Signal& signal,
                    Blocking blocking) {
        if (signal.word.mapped == nullptr) {
            transfer(to, true, from, bytes, blocking, &signal);
            return;
        }
        put(to, from, bytes, blocking);
        cpu::fence();
        cpu::apply(signal.atomic, signal.word.mapped);
    }

    // Returns the old value. `expected` is for compare_swap.
    template <std::unsigned_integral Word>
    Word atomic(AtomicOp op, const Place& word, Word operand, Word expected = 0) {
        Word old = 0;
        atomic(op, word, operand, expected, &old, Blocking::yes);
        return old;
    }
    // The old value goes to `old`, unless that is null.
    template <std::unsigned_integral Word>
    void atomic(AtomicOp op, const Place& word, Word operand, Word expected, void* old,
                Blocking blocking) {
        if (word.mapped == nullptr) {
            update(word, {op, sizeof(Word), operand, expected}, old, blocking);
            return;
        }
        const Word value = cpu::apply(op, word.mapped, operand, expected);
        if (old != nullptr) std::memcpy(old, &value, sizeof value);
    }

    // Appends the text to one of the boxes in that PE's rma::Inbox. It is not mapped here.
    void post_message(int pe, std::uint64_t box, ByteView text, bool urgent);

    // For a caller that has found the region itself.
    rma::Ticket submit(rma::Work work);
    // The same for a small operation that the key allows, and that suits a batch.
    void submit(rma::RemoteRegion& region, const rma::Record& record, void* result) {
        // The slow path gets a copy, so that the original can stay in registers.
        if (!stream_->try_batch(region, record, result))
            start_batch(region, rma::Record(record), result, false);
    }
    // Until its local buffer is free, or filled.
    void wait_for_buffer(rma::Ticket operation, bool only_reads_it) const;

    // Sends at once what waits in batches.
    void push() const;
    // Also asks for the answers, as a flush does. Returns a mark for has_finished().
    std::uint64_t begin_flush() const;
    void begin_flush(rma::Ticket operation) const { stream_->begin_flush(operation); }
    bool has_finished(std::uint64_t mark) const { return stream_->has_finished(mark); }
    // During a session, small operations wait longer for company.
    void set_session(bool open);
    // Earlier operations reach each target before later ones.
    void fence();
    // Earlier operations are complete, and visible to everyone.
    void flush() {
        if (stream_) flush_stream();
        cpu::flush();
    }

    bool idle() const;
    bool has_failed() const;
    // Throws the first failure, if there was one.
    void check() const;

  private:
    void transfer(const Place& remote, bool write, const void* local, std::size_t bytes,
                  Blocking blocking, const Signal* signal);
    void transfer(const Place& remote, bool write, const void* local, const Strides& strides,
                  Blocking blocking);
    // Small operations join a batch without another call. A put's data is copied, so it never
    // waits.
    void put_remote(const Place& to, const void* from, std::size_t bytes, Blocking blocking) {
        rma::RemoteRegion& segment = segment_of(to);
        constexpr std::size_t word = 8;  // the commonest size has a path on which it is a constant
        if (bytes == word) {
            submit(segment, rma::Record::put(to.address.offset, from, word), nullptr);
        } else if (segment.batches(bytes)) {
            submit(segment, rma::Record::put(to.address.offset, from, bytes), nullptr);
        } else {
            transfer(Place(to), true, from, bytes, blocking, nullptr);
        }
    }
    void get_remote(void* to, const Place& from, std::size_t bytes, Blocking blocking) {
        rma::RemoteRegion& segment = segment_of(from);
        const rma::Record record = rma::Record::get(from.address.offset, bytes);
        if (!segment.batches(bytes)) {
            transfer(Place(from), false, to, bytes, blocking, nullptr);
        } else if (blocking == Blocking::yes) {
            submit_and_wait(segment, rma::Record(record), to);
        } else {
            submit(segment, record, to);
        }
    }
    void update(const Place& word, const Atomic& atomic, void* old, Blocking blocking) {
        const rma::WordUpdate update{&segment_of(word), word.address.offset, atomic, old};
        // Here, so that the error names this routine and not a later one.
        update.region->key().check(update.offset, atomic);
        if (blocking == Blocking::yes) {
            submit_and_wait(*update.region, update.record(), old);
        } else {
            submit(*update.region, update.record(), old);
        }
    }
    rma::RemoteRegion& segment_of(const Place& place) const {
        return network_->segment(place.pe, place.address.segment);
    }

    void submit_and_wait(rma::RemoteRegion& region, const rma::Record& record, void* result);
    rma::Ticket start_batch(rma::RemoteRegion& region, const rma::Record& record, void* result,
                            bool urgent);
    void make_room() const;
    void flush_stream() const;
    template <typename Done>
    void wait(Done done) const;

    Network* network_ = nullptr;
    std::shared_ptr<rma::Stream> stream_;
};

}  // namespace farside::job
