#pragma once

#include <exception>
#include <farside/farside.hpp>
#include <memory>

#include "base/error.hpp"
#include "rma/engine.hpp"

namespace farside::detail {

// What the copies of a Stream share. Its completions hold the stream inside.
class SharedStream {
  public:
    explicit SharedStream(std::shared_ptr<rma::Stream> stream) : stream_(std::move(stream)) {
        stream_->keep_outcomes();
    }

    rma::Stream& get() const { return *stream_; }
    // For a completion, before its operation starts.
    std::shared_ptr<void> hold() const {
        if (stream_->has_outcomes()) forget_unwanted_outcomes();
        return stream_;
    }

  private:
    [[gnu::noinline]] void forget_unwanted_outcomes() const {
        const auto unwanted = [this] { return stream_.use_count() == 1; };
        if (unwanted()) stream_->forget_outcomes_if(unwanted);
    }

    const std::shared_ptr<rma::Stream> stream_;
};

// Turns the public handles into the engine's objects, and back.
struct Access {
    template <typename Public, typename Object>
    static Public wrap(std::shared_ptr<void> engine, std::shared_ptr<Object> object) {
        return {Handle<Public>(
            std::move(engine),
            std::const_pointer_cast<std::remove_const_t<Object>>(std::move(object)))};
    }
    // With the engine of `parent`.
    template <typename Public, typename Parent, typename Object>
    static Public wrap(const Handle<Parent>& parent, std::shared_ptr<Object> object) {
        return wrap<Public>(parent.engine_, std::move(object));
    }

    // A completion allocates nothing, and shares no count with other streams. It holds its stream
    // in place of the engine, and its ticket in place of an object.
    static Completion completion(std::shared_ptr<void>&& stream, rma::Ticket ticket) {
        return {Handle<Completion>(
            std::move(stream), {std::shared_ptr<void>(), reinterpret_cast<void*>(ticket.id())})};
    }
    static rma::Stream& stream_of(const Completion& completion) {
        return *static_cast<rma::Stream*>(completion.engine_.get());
    }
    static std::uint64_t ticket_of(const Completion& completion) {
        return reinterpret_cast<std::uintptr_t>(completion.object_.get());
    }

    template <typename Public>
    static rma::Engine& engine(const Handle<Public>& handle) {
        return *static_cast<rma::Engine*>(handle.engine_.get());
    }
    template <typename Object, typename Public>
    static Object* object(const Handle<Public>& handle) {
        return static_cast<Object*>(handle.object_.get());
    }
};

inline const LocalRegion& inside(const Region& region) {
    return *Access::object<LocalRegion>(region);
}
inline rma::Peer& inside(const Peer& peer) { return *Access::object<rma::Peer>(peer); }
inline const SharedStream& shared(const Stream& stream) {
    return *Access::object<SharedStream>(stream);
}
inline rma::Stream& inside(const Stream& stream) { return shared(stream).get(); }
inline rma::RemoteRegion& inside(const RemoteRegion& region) {
    return *Access::object<rma::RemoteRegion>(region);
}

// The rest is also for the front ends that are built on this API.

// Throws if an option is invalid.
Settings settings_of(const EngineOptions& options);
Engine open_engine(const Settings& settings, std::string name);
// `name` is for errors.
Peer add_peer(const Engine& engine, ByteView address, std::string name);
// As one operation.
Completion start(const Stream& stream, std::vector<rma::Work> works);
// Waits for the operations before the mark that begin_flush() gave, and takes the stream's failure.
Status finish_flush(rma::Stream& stream, std::uint64_t mark, Deadline deadline);

// Turns what the engine throws into a value.
template <typename Body>
auto attempt(Body body) -> Result<decltype(body())> {
    try {
        return body();
    } catch (const Error& error) {
        return error.status();
    } catch (const Failure& failure) {
        return Status{failure.fault(), failure.what()};
    } catch (const std::exception& error) {
        return Status{Fault::no_resources, error.what()};
    }
}

}  // namespace farside::detail
