#pragma once

#include <optional>

#include "net.hpp"

namespace harness {

// One rank of a one-sided plugin, as NCCL's proxy drives it. It shares no declaration with ours.
class Rank {
  public:
    static constexpr int contexts = 4;

    struct Spot {
        void* window = nullptr;
        std::uint64_t offset = 0;
    };
    struct Signal {
        Spot word;
        std::optional<std::uint64_t> addend;  // without one, it increments
        bool is_strong = true;
    };

    Rank(void* library, int version);
    Rank(const Rank&) = delete;
    Rank& operator=(const Rank&) = delete;
    ~Rank();

    int device_type() const { return property(56); }
    int pointers() const { return property(24); }
    Handle handle() const { return handle_; }

    // These two are collective.
    void connect(std::vector<Handle> handles, int rank);
    void* add_window(Bytes range, Pointer pointer) const;
    void remove_window(void* window) const;
    void close();

    void* put(int context, unsigned rank, Spot from, Spot to, std::size_t bytes,
              const std::optional<Signal>& signal = {}) const;
    void* get(int context, unsigned rank, Spot from, Spot to, std::size_t bytes) const;
    void* flush(void* window) const;
    bool test(void* request) const;
    void finish(void* request) const;
    bool has_error() const;

  private:
    template <typename... Arguments>
    void call(std::size_t slot, Arguments... arguments) const;
    int property(std::size_t offset) const;

    void* const* table_;
    int version_;
    void* plugin_ = nullptr;
    Handle handle_{};
    void* listener_ = nullptr;
    void* group_ = nullptr;
    void* contexts_ = nullptr;
};

}  // namespace harness
