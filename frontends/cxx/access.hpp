#pragma once

#include <exception>
#include <farside/farside.hpp>
#include <memory>

#include "base/error.hpp"
#include "rma/engine.hpp"

namespace farside::detail {

// Turns the public handles into the engine's objects, and back.
struct Access {
    template <typename Public, typename Object>
    static Public wrap(std::shared_ptr<void> engine, std::shared_ptr<Object> object) {
        Handle<Public> handle;
        handle.engine_ = std::move(engine);
        handle.object_ = std::const_pointer_cast<std::remove_const_t<Object>>(std::move(object));
        return {handle};
    }
    // With the engine of `parent`.
    template <typename Public, typename Parent, typename Object>
    static Public wrap(const Handle<Parent>& parent, std::shared_ptr<Object> object) {
        return wrap<Public>(parent.engine_, std::move(object));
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
inline rma::Stream& inside(const Stream& stream) { return *Access::object<rma::Stream>(stream); }
inline rma::RemoteRegion& inside(const RemoteRegion& region) {
    return *Access::object<rma::RemoteRegion>(region);
}

// Turns what the engine throws into a value.
template <typename Body>
auto attempt(Body body) -> Result<decltype(body())> {
    try {
        return body();
    } catch (const Error& error) {
        return error.status();
    } catch (const std::exception& error) {
        return Status{Fault::no_resources, error.what()};
    }
}

}  // namespace farside::detail
