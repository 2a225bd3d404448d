#pragma once

#include <cstddef>

namespace farside {

template <typename T>
struct ListHook {
    T* previous = nullptr;
    T* next = nullptr;
};

// A list of objects that others own, linked through a member, so that it never allocates.
template <typename T, ListHook<T> T::* hook>
class List {
  public:
    // The object that it is at may be removed.
    class Iterator {
      public:
        explicit Iterator(T* at) : at_(at), next_(at == nullptr ? nullptr : after(*at)) {}
        T& operator*() const { return *at_; }
        Iterator& operator++() { return *this = Iterator(next_); }
        bool operator==(const Iterator& other) const { return at_ == other.at_; }

      private:
        T* at_;
        T* next_;
    };

    Iterator begin() const { return Iterator(first_); }
    Iterator end() const { return Iterator(nullptr); }
    bool empty() const { return first_ == nullptr; }
    // These two are null if there is none.
    T* first() const { return first_; }
    T* last() const { return last_; }
    static T* after(const T& item) { return (item.*hook).next; }
    // For an object that is in no other list by that hook.
    bool contains(const T& item) const {
        return (item.*hook).previous != nullptr || first_ == &item;
    }

    void push_back(T& item) {
        item.*hook = {last_, nullptr};
        (last_ == nullptr ? first_ : (last_->*hook).next) = &item;
        last_ = &item;
    }
    void push_front(T& item) {
        item.*hook = {nullptr, first_};
        (first_ == nullptr ? last_ : (first_->*hook).previous) = &item;
        first_ = &item;
    }
    void remove(T& item) {
        const auto [previous, next] = item.*hook;
        (previous == nullptr ? first_ : (previous->*hook).next) = next;
        (next == nullptr ? last_ : (next->*hook).previous) = previous;
        item.*hook = {};
    }
    T* pop_front() {
        T* const item = first_;
        if (item != nullptr) remove(*item);
        return item;
    }

  private:
    T* first_ = nullptr;
    T* last_ = nullptr;
};

}  // namespace farside
