#include "every_routine.c"  // NOLINT(bugprone-suspicious-include): the same calls, as C++
