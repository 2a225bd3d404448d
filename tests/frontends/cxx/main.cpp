#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>

#include "other_process.hpp"
#include "pair.hpp"

namespace farside {
namespace {

bool has_cross_memory_attach() {
    return process_vm_readv(getpid(), nullptr, 0, nullptr, 0, 0) == 0;
}

// As a container's default profile does.
bool forbid_cross_memory_attach() {
    std::array<sock_filter, 5> steps{{
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    }};
    const sock_fprog filter{steps.size(), steps.data()};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(, Contract, testing::Bool(),
                         [](const auto& kind) { return kind.param ? "Allocated" : "Registered"; });

}  // namespace farside

int main(int argc, char** argv) {  // NOLINT(*-exception-escape): that fails the test too
    using namespace farside;
    if (argc == 2 && argv[1] == OtherProcess::argument) return OtherProcess::serve();
    testing::InitGoogleMock(&argc, argv);
    if (has_cross_memory_attach()) {
        if (expected_for_large() == Protocol::software && !forbid_cross_memory_attach()) return 1;
    } else if (expected_for_large() == Protocol::cross_memory) {
        std::puts("skipped: it needs process_vm_readv, which emulators and some containers lack");
        return 77;
    }
    const int status = RUN_ALL_TESTS();
    return testing::UnitTest::GetInstance()->test_to_run_count() == 0 ? 1 : status;
}
