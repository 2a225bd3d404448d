#include <cstdio>
#include <cstdlib>

#include "spmd.hpp"

namespace {

class InStep : public testing::EmptyTestEventListener {
    void OnTestStart(const testing::TestInfo& test) override {
        running_ = &test;
        shmem_barrier_all();
    }
    // The other PEs could wait for ever for one that returns from a test early.
    void OnTestPartResult(const testing::TestPartResult& result) override {
        if (!result.failed()) return;
        std::printf("PE %d: %s.%s: %s:%d: %s\n", me(), running_->test_suite_name(),
                    running_->name(), result.file_name(), result.line_number(), result.message());
        std::fflush(stdout);
        std::_Exit(EXIT_FAILURE);
    }

    const testing::TestInfo* running_ = nullptr;
};

}  // namespace

int main(int argc, char** argv) {
    testing::InitGoogleTest(&argc, argv);
    const bool threaded = argc > 1 && std::string_view(argv[1]) == "threaded";
    int provided = 0;
    shmem_init_thread(threaded ? SHMEM_THREAD_MULTIPLE : SHMEM_THREAD_SINGLE, &provided);
    testing::UnitTest& tests = *testing::UnitTest::GetInstance();
    if (me() != 0) delete tests.listeners().Release(tests.listeners().default_result_printer());
    tests.listeners().Append(new InStep);
    const int status = RUN_ALL_TESTS();
    shmem_finalize();
    return tests.test_to_run_count() == 0 ? EXIT_FAILURE : status;
}
