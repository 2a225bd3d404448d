// Only for the warnings that this gives.

#include <farside/farside.hpp>

int main() { return farside::Engine::open().ok() ? 0 : 1; }
