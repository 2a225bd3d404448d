#pragma once

#include <string>

namespace farside::os {

// A library that is loaded when first needed. It is never unloaded, since it may have started
// threads or registered handlers.
class SharedLibrary {
  public:
    // Throws with the loader's reason. The program's signal handlers stay as they were.
    explicit SharedLibrary(std::string file);

    // Throws if there is no such symbol.
    template <typename Function>
    void find(const char* name, Function*& function) const {
        function = reinterpret_cast<Function*>(address_of(name));
    }

  private:
    void* address_of(const char* name) const;

    std::string file_;
    void* handle_;
};

}  // namespace farside::os
