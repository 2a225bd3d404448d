// Two separately started programs move pages of a language model's cache, as a prefill and a decode
// server would. They meet through files, and check what arrived.
//
//     cache_pages decode FOLDER & cache_pages prefill FOLDER

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <farside/farside.hpp>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <thread>
#include <vector>

namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr std::size_t page_bytes = 64UL * 1024;
constexpr std::size_t cache_pages = 64;
constexpr std::size_t prompt_pages = 24;

// The decoder's free pages are not next to each other.
std::size_t slot_of(std::size_t page) { return page * 37 % cache_pages; }
std::byte contents_of(std::size_t page) { return static_cast<std::byte>(page + 1); }

farside::Deadline soon() { return std::chrono::steady_clock::now() + 60s; }

template <typename Condition>
void wait_for(const std::string& what, Condition condition) {
    for (const farside::Deadline deadline = soon(); !condition();
         std::this_thread::sleep_for(1ms)) {
        if (std::chrono::steady_clock::now() > deadline)
            throw std::runtime_error("no " + what + " came");
    }
}

// Renamed into place, so that the reader never sees half of it.
void post(const fs::path& file, const farside::Blob& bytes) {
    const fs::path draft = file.string() + ".draft";
    std::ofstream(draft, std::ios::binary)
        .write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
    fs::rename(draft, file);
}

farside::Blob collect(const fs::path& file) {
    wait_for(file, [&] { return fs::exists(file); });
    farside::Blob bytes(fs::file_size(file));
    std::ifstream(file, std::ios::binary)
        .read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes));
    fs::remove(file);
    return bytes;
}

void decode(const farside::Engine& engine, const fs::path& folder) {
    std::vector<std::byte> cache(cache_pages * page_bytes);
    const farside::Region pages =
        engine.register_memory(cache.data(), cache.size(), {farside::Rights::write}).value();
    const farside::Region counter = engine.allocate(sizeof(std::uint64_t)).value();
    post(folder / "pages.key", pages.key());
    post(folder / "counter.key", counter.key());
    post(folder / "address", engine.address());

    // This side makes no call to receive them.
    const std::atomic_ref arrived(*reinterpret_cast<std::uint64_t*>(counter.data()));
    wait_for("page", [&] { return arrived.load() == prompt_pages; });
    for (std::size_t page = 0; page < prompt_pages; ++page) {
        const auto slot = std::span(cache).subspan(slot_of(page) * page_bytes, page_bytes);
        if (std::ranges::count(slot, contents_of(page)) != page_bytes)
            throw std::runtime_error("a page is wrong");
    }
    std::printf("decode: %zu pages arrived, all correct\n", prompt_pages);
    collect(folder / "done");
}

void prefill(const farside::Engine& engine, const fs::path& folder) {
    const farside::Peer decoder = engine.add_peer(collect(folder / "address")).value();
    const farside::RemoteRegion pages = decoder.unpack(collect(folder / "pages.key")).value();
    const farside::RemoteRegion counter = decoder.unpack(collect(folder / "counter.key")).value();

    std::vector<std::byte> computed(prompt_pages * page_bytes);
    std::vector<farside::Piece> list;
    for (std::size_t page = 0; page < prompt_pages; ++page) {
        std::fill_n(&computed[page * page_bytes], page_bytes, contents_of(page));
        list.push_back({&computed[page * page_bytes], slot_of(page) * page_bytes, page_bytes});
    }

    const farside::Stream stream = engine.new_stream();
    stream.put(pages, list);
    stream.fence();
    stream.atomic64(counter, 0, farside::AtomicOp::add, prompt_pages);
    if (const farside::Status status = stream.flush(soon()); !status.ok())
        throw farside::Failure(status);
    for (const std::string& lane : pages.explain(page_bytes).value().lanes) {
        std::printf("prefill: sent pages over %s\n", lane.c_str());
    }
    post(folder / "done", {});
}

}  // namespace

int main(int argc, char** argv) {
    const std::string role = argc == 3 ? argv[1] : "";
    if (role != "prefill" && role != "decode") {
        std::fputs("usage: cache_pages prefill|decode FOLDER\n", stderr);
        return 2;
    }
    try {
        (role == "decode" ? decode : prefill)(farside::Engine::open().value(), argv[2]);
        return 0;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "%s: %s\n", role.c_str(), error.what());
        return 1;
    }
}
