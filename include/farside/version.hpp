// Part of farside/farside.hpp. The build takes its version from here.
#pragma once

// NOLINTBEGIN(*-macro-to-enum): they are for #if
#define FARSIDE_VERSION_MAJOR 0
#define FARSIDE_VERSION_MINOR 1
#define FARSIDE_VERSION_PATCH 0
// NOLINTEND(*-macro-to-enum)
// For example, 1.2.3 is 10203.
#define FARSIDE_VERSION_NUMBER \
    ((FARSIDE_VERSION_MAJOR * 10000) + (FARSIDE_VERSION_MINOR * 100) + FARSIDE_VERSION_PATCH)
