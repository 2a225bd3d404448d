#include <gmock/gmock.h>

#include "echo.hpp"

int main(int argc, char** argv) {  // NOLINT(*-exception-escape): that fails the test too
    if (argc == 3 && argv[1] == harness::Echo::argument) return harness::Echo::serve(argv[2]);
    testing::InitGoogleMock(&argc, argv);
    const int status = RUN_ALL_TESTS();
    return testing::UnitTest::GetInstance()->test_to_run_count() == 0 ? 1 : status;
}
