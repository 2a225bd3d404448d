// How work enters an engine: directly, in a batch, or as an operation of its own.

#include "base/error.hpp"
#include "rma/engine.hpp"

namespace farside::rma {
namespace {

// A thread that finds the engine in use goes on filling batches, until this many are full.
constexpr std::size_t most_full_batches = 8;

const Key& key_of(const RemoteRegion& region, const Switchboard& switchboard) {
    if (!region.peer().is_on(switchboard))
        throw Error("the region and the stream are of different engines");
    return region.key();
}

void check(const Work& work, const Switchboard& switchboard) {
    if (work.region != nullptr) {
        work.layout.check(key_of(*work.region, switchboard),
                          work.write ? Rights::write : Rights::read);
    }
    if (work.update)
        key_of(*work.update->region, switchboard).check(work.update->offset, work.update->atomic);
}

// One such piece sends them all by RDMA, or else all through staging.
void find_device_memory(Operation& operation, const DeviceRegions& devices) {
    const Layout& layout = operation.work.layout;
    bool all_registered = true;
    bool all_staged = true;
    try {
        for (std::size_t i = 0; i < layout.pieces(); ++i) {
            const Piece piece = layout.at(i);
            const LocalRegion* region =
                devices.find({static_cast<std::byte*>(piece.local), piece.bytes});
            if (region == nullptr) continue;
            all_registered = all_registered && region->registration;
            all_staged = all_staged && region->staging != nullptr;
            if (!operation.device) operation.device = region->registration;
            operation.work.staging = all_staged ? region->staging : nullptr;
        }
        if (!all_registered && !all_staged)
            throw Error("some pieces need RDMA, and no NIC reaches others; send them apart");
        if (!all_registered) operation.device.reset();
    } catch (const Error& error) {
        operation.fail(error.status());
    }
}

// The most that it could take of a batch.
std::size_t size_in_batch(const Work& work) {
    const std::size_t each = Record::longest + work.layout.mean_piece_bytes() + 1;
    return (work.layout.pieces() * each) + (work.update ? Record::longest : 0);
}

bool try_add_whole(Batch& batch, const Work& work) {
    if (!batch.has_room_for(size_in_batch(work))) return false;
    for (std::size_t i = 0; i < work.layout.pieces(); ++i) {
        const Piece piece = work.layout.at(i);
        batch.try_add(work.region->key().region, work.record_of(piece), piece.local);
    }
    if (work.update)
        batch.try_add(work.update->region->key().region, work.update->record(), work.update->old);
    return true;
}

}  // namespace

std::shared_ptr<Operation> Engine::submit(Stream& stream, Work work) {
    Status refusal;
    try {
        check(work, switchboard_);
        if (do_directly(stream, work)) return nullptr;
        if (std::shared_ptr<Operation> batch = try_to_batch(stream, work)) return batch;
    } catch (const Error& error) {
        refusal = error.status();
    }
    auto operation = recycled::make_shared<Operation>();
    if (refusal.ok()) {
        operation->piece_bytes = work.layout.mean_piece_bytes();
        operation->work = std::move(work);
    } else {
        operation->status = std::move(refusal);
        operation->done = operation->source_is_free = true;
    }
    enqueue(stream, operation);
    return operation;
}

// A region that is revoked meanwhile has been unmapped by its owner, so this needs no lock.
bool Engine::do_directly(const Stream& stream, Work& work) {
    std::byte* const data = work.region == nullptr ? nullptr : work.region->mapped();
    std::byte* const word = work.update ? work.update->region->mapped() : nullptr;
    if ((work.region != nullptr && data == nullptr) || (work.update && word == nullptr) ||
        work.factor || work.staging != nullptr || stream.backlog() != 0 || stream.has_failed() ||
        registrar_.devices().any()) {
        return false;
    }
    if (data != nullptr) work.layout.copy_through(data, work.write);
    if (work.update) work.update->apply_through(word);
    return true;
}

std::shared_ptr<Operation> Engine::try_to_batch(Stream& stream, const Work& work) {
    RemoteRegion& region = work.first_region();
    const void* const destination = stream.destination_of(region);
    const std::size_t room = region.batch_room();
    if (work.layout.pieces() >= room || work.layout.mean_piece_bytes() >= room ||
        !Batch::suits(size_in_batch(work), room) ||
        (work.update && stream.destination_of(*work.update->region) != destination) ||
        (work.region != nullptr && (work.staging != nullptr || registrar_.devices().any()))) {
        return nullptr;
    }
    const auto fill = [&](Batch& batch) { return try_add_whole(batch, work); };
    std::shared_ptr<Operation> joined;
    if (stream.batches().try_fill(destination, fill, &joined)) return joined;
    auto batch = std::make_unique<Batch>(room);
    fill(*batch);
    return open_batch(stream, region, std::move(batch), false);
}

std::shared_ptr<Operation> Engine::start_batch(Stream& stream, RemoteRegion& region,
                                               const Record& record, void* result, bool urgent) {
    auto batch = std::make_unique<Batch>(region.batch_room());
    batch->try_add(region.key().region, record, result);
    return open_batch(stream, region, std::move(batch), urgent);
}

std::shared_ptr<Operation> Engine::post_letter(Stream& stream, RemoteRegion& door,
                                               std::uint64_t box, ByteView text, bool urgent) {
    std::shared_ptr<Operation> last;
    while (!text.empty()) {
        const ByteView page =
            text.first(std::min(text.size(), Batch::longest_piece(door.batch_room())));
        text = text.subspan(page.size());
        const Record record = Record::letter(box, page);
        if (!try_batch(stream, door, record, nullptr))
            last = start_batch(stream, door, record, nullptr, urgent);
    }
    if (urgent) push(stream);
    return last;
}

std::shared_ptr<Operation> Engine::open_batch(Stream& stream, RemoteRegion& region,
                                              std::unique_ptr<Batch> batch, bool urgent) {
    auto operation = recycled::make_shared<Operation>();
    operation->region = region.shared_from_this();
    operation->stream = stream.shared_from_this();
    operation->batch = std::move(batch);
    operation->is_batch = operation->source_is_free = true;
    if (urgent || (stream.idle() && !stream.in_session)) {
        const std::scoped_lock lock(mutex_);
        batcher_.send(stream, operation);
        keep_thread_close();
        return operation;
    }
    const OpenBatches::Opened opened =
        stream.batches().open(stream.destination_of(region), operation);
    if (!opened.first && opened.full == 0) return operation;

    std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock && !opened.first && opened.full < most_full_batches) return operation;
    if (!lock) lock.lock();
    const Clock::time_point now = Clock::now();
    batcher_.on_opened(stream, opened, now);
    // A program that only sends must still take in its answers, and serve its peers.
    if (!opened.first && !closed_) {
        progress(now, false);
        hold_thread_off(now);
    }
    keep_thread_close();
    return operation;
}

void Engine::enqueue(Stream& stream, const std::shared_ptr<Operation>& operation) {
    const Work& work = operation->work;
    const std::scoped_lock lock(mutex_);
    if (work.update) operation->next_region = work.update->region->shared_from_this();
    operation->region = work.region != nullptr ? work.region->shared_from_this()
                                               : std::move(operation->next_region);
    if (work.local_region != nullptr) operation->local = work.local_region->registration;
    if (registrar_.devices().any()) find_device_memory(*operation, registrar_.devices());
    batcher_.close(stream);
    stream.add(operation);
    initiator_.start_ready(stream);
    initiator_.advance();
    keep_thread_close();
}

void Engine::fence(Stream& stream) {
    if (stream.fencing() == Stream::Fencing::strict) push(stream);
    stream.fence();
}

void Engine::push(Stream& stream) {
    if (!stream.batches().any()) return;
    const std::scoped_lock lock(mutex_);
    batcher_.send(stream);
    keep_thread_close();
}

std::uint64_t Engine::hurry(Stream& stream) {
    std::uint64_t mark = 0;
    if (!stream.idle()) {
        const std::scoped_lock lock(mutex_);
        batcher_.close(stream);
        mark = stream.submitted();
        initiator_.start_ready(stream);
        initiator_.hurry(stream);
        initiator_.advance();
    }
    stream.note_flush();
    return mark;
}

void Engine::hurry(const Operation& operation) {
    if (operation.hurried || operation.done) return;
    std::unique_lock lock(mutex_);
    const std::shared_ptr<Stream> stream = operation.stream;
    lock.unlock();
    if (stream) hurry(*stream);
}

Status Engine::failure_of(const Stream& stream) {
    const std::scoped_lock lock(mutex_);
    return stream.failure();
}

Status Engine::take_failure(Stream& stream) {
    if (!stream.has_failed()) return {};
    const std::scoped_lock lock(mutex_);
    return stream.take_failure();
}

}  // namespace farside::rma
