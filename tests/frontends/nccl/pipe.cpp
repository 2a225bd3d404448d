#include "pipe.hpp"

#include <cstdlib>
#include <optional>

namespace harness {

void* start_plugin(const Environment& variables) {
    std::map<std::string, std::optional<std::string>> before;
    for (const auto& [name, value] : variables) {
        const char* const old = std::getenv(name.c_str());
        before[name] = old == nullptr ? std::nullopt : std::optional(old);
        setenv(name.c_str(), value.c_str(), 1);
    }
    const auto restore = [&](void* /*library*/) {
        for (const auto& [name, old] : before)
            old ? setenv(name.c_str(), old->c_str(), 1) : unsetenv(name.c_str());
    };
    void* const library = Net::load_copy(PLUGIN);
    const std::unique_ptr<void, decltype(restore)> restorer(library, restore);
    const Net started(library, 12);
    return library;
}

std::array<void*, 2> shared_plugins() {
    static const std::array both{Net::load(PLUGIN), start_plugin()};
    return both;
}

// An emulator sets a long timeout, and needs more than the usual short one too.
Environment impatient() {
    const char* const usual = std::getenv("FARSIDE_TIMEOUT");
    return {{"FARSIDE_TIMEOUT", std::to_string(std::stod(usual == nullptr ? "10" : usual) * 0.15)}};
}

testing::AssertionResult fails(const std::function<void()>& body, Result result,
                               const std::string& text) {
    try {
        body();
    } catch (const Failure& failure) {
        if (failure.result == result &&
            std::string_view(failure.what()).find(text) != std::string::npos)
            return testing::AssertionSuccess();
        return testing::AssertionFailure() << "result " << failure.result << ": " << failure.what();
    }
    return testing::AssertionFailure() << "it succeeded";
}

Pipe::Pipe(int version, std::array<void*, 2> plugins, std::array<int, 2> devices)
    : near(plugins[0], version), far(plugins[1], version) {
    static const Blob data = noise(room);
    source = data;
    Handle handle{};
    void* const listener = far.listen(handle, devices[1]);
    retry([&] {
        if (sender == nullptr) sender = near.connect(handle, devices[0]);
        if (receiver == nullptr) receiver = far.accept(listener);
        return sender != nullptr && receiver != nullptr;
    });
    far.close_listener(listener);
    make_memory(host, host);
}

Pipe::~Pipe() {
    EXPECT_NO_THROW(near.close_sender(sender));
    EXPECT_NO_THROW(far.close_receiver(receiver));
}

void Pipe::make_memory(Pointer from, Pointer to) {
    near.remove_memory(sender, source_memory);
    far.remove_memory(receiver, sink_memory);
    source_memory = near.add_memory(sender, source, from);
    sink_memory = far.add_memory(receiver, sink, to);
}

void* Pipe::send(const Wanted& data) const {
    return retry([&] { return near.send(sender, data); });
}

void* Pipe::receive(const std::vector<Wanted>& group) const {
    return retry([&] { return far.receive(receiver, group); });
}

int Pipe::finish_send(void* request) const {
    int size = -1;
    retry([&] { return near.test(request, &size); });
    return size;
}

std::vector<int> Pipe::finish_receive(void* request) const {
    std::vector<int> sizes(9, -1);
    retry([&] { return far.test(request, sizes.data()); });
    std::erase(sizes, -1);
    return sizes;
}

testing::AssertionResult Pipe::carries(std::size_t bytes) {
    const Wanted data = from(bytes, ++carried_ % 1000);
    const std::byte after = sink[bytes];
    void* const receiving = receive({into(room)});
    const int sent = finish_send(send(data));
    const std::vector<int> received = finish_receive(receiving);
    if (std::cmp_not_equal(sent, bytes) || received != std::vector{sent} || sink[bytes] != after)
        return testing::AssertionFailure()
               << bytes << " bytes became " << sent << " and " << received.at(0);
    return same(into(bytes).buffer, data.buffer);
}

}  // namespace harness
