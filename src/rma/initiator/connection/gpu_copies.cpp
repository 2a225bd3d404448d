// How a connection copies between a GPU of ours and one of a peer on this host.

#include "rma/initiator/initiator.hpp"

namespace farside::rma {
namespace {

// A recall waits for it.
constexpr std::size_t longest_gpu_copy = 16 * MiB;

}  // namespace

Connection::Step Connection::issue_gpu_copy(Request& request, const Way& way) {
    Binding& binding = *request.binding;
    Lane& lane = *way.route->messages;
    if (!lease(binding) || !lane.load.has_room(false)) return Step::blocked;
    if (!binding.gpu_mapping) {
        do_without_gpu_mapping(binding, lane);
        return Step::partial;
    }
    Layout& layout = request.work.layout;
    Part& part = new_part(Part::Type::copy, &request, &binding);
    part.piece = layout.rest();
    part.piece.bytes = std::min(part.piece.bytes, longest_gpu_copy);
    for (layout.advance(part.piece.bytes);
         !layout.finished() && part.extents.size() < most_extents;) {
        const Piece next = layout.rest();
        const LocalRegion* const device = request.device_of(next);
        if (part.piece.bytes + next.bytes > longest_gpu_copy || device == nullptr ||
            device->staging != way.device->staging) {
            break;
        }
        part.add(next);
        layout.advance(next.bytes);
    }
    request.loose = true;
    part.write = request.work.write;
    part.lane = &lane;
    part.state = Part::State::copying;
    lane.load.on_start(part.piece.bytes, worker_.now);
    ++binding.transfers;

    std::vector<Piece> pieces;
    part.for_each_piece([&](const Piece& piece) { pieces.push_back(piece); });
    worker_.copies.add(CopyWorker::Length::unbounded,
                       [this, &part, write = part.write, pieces = std::move(pieces),
                        mapping = binding.gpu_mapping, &staging = *way.device->staging] {
                           const GpuMapping::Outcome outcome =
                               mapping->copy(staging, write, pieces);
                           return [this, &part, outcome] { end_gpu_copy(part, outcome); };
                       });
    return Step::partial;
}

void Connection::end_gpu_copy(Part& part, GpuMapping::Outcome outcome) {
    part.state = Part::State::loose;
    if (outcome == GpuMapping::Outcome::done) {
        // A mapping outlasts its owner, so only the lane can tell that it has gone.
        part.request->fail(peer_->status());
        end_transfer(part);
        return;
    }
    if (outcome == GpuMapping::Outcome::shut_out) {
        end_lease(*part.binding);
    } else {
        do_without_gpu_mapping(*part.binding, *part.lane);
    }
    put_back(part);
}

void Connection::do_without_gpu_mapping(Binding& binding, const Lane& lane) const {
    binding.gpu_mapping_refused = true;
    worker_.warn(lane.pair.ours,
                 "CUDA IPC cannot reach a peer's GPU memory, so that takes a slower way; register "
                 "memory from cudaMalloc with both rights, and let both processes see both GPUs");
}

}  // namespace farside::rma
