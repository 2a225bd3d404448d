#pragma once

#include <filesystem>
#include <fstream>

#include "net.hpp"

namespace harness {

// A connection each way with another process, and a buffer for each. They stay open.
struct Duplex {
    // The two meet through files in that folder.
    Duplex(const Net& plugin, const std::filesystem::path& folder, bool first, std::size_t bytes)
        : net(plugin), out(bytes), in(bytes) {
        Handle handle{};
        auto* const text = reinterpret_cast<char*>(handle.data());
        void* const listener = net.listen(handle);
        std::ofstream(folder / (first ? "first" : "second")).write(text, sizeof handle);
        retry([&] {
            return std::ifstream(folder / (first ? "second" : "first"))
                .read(text, sizeof handle)
                .good();
        });
        retry([&] {
            if (sender == nullptr) sender = net.connect(handle);
            if (receiver == nullptr) receiver = net.accept(listener);
            return sender != nullptr && receiver != nullptr;
        });
        net.close_listener(listener);
        out_memory = net.add_memory(sender, out);
        in_memory = net.add_memory(receiver, in);
    }

    void* send(std::size_t bytes, std::size_t offset = 0) {
        return retry([&] { return net.send(sender, {{&out[offset], bytes}, out_memory}); });
    }
    void* receive(std::size_t bytes, std::size_t offset = 0) {
        const std::array one{Wanted{{&in[offset], bytes}, in_memory}};
        return retry([&] { return net.receive(receiver, one); });
    }
    // Returns its size.
    std::size_t finish(void* request) const {
        int size = 0;
        retry([&] { return net.test(request, &size); });
        return static_cast<std::size_t>(size);
    }

    const Net& net;
    std::vector<std::byte> out;
    std::vector<std::byte> in;
    void* sender = nullptr;
    void* receiver = nullptr;
    void* out_memory = nullptr;
    void* in_memory = nullptr;
};

}  // namespace harness
