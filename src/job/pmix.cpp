// PMIx, as Open MPI's mpirun and Slurm's srun offer it. Its library counts its users, so an MPI in
// the same program shares it. Its macros call into the library, so structures are filled by hand.

#include <pmix.h>

#include <string>

#include "base/error.hpp"
#include "job/process_manager.hpp"
#include "os/shared_library.hpp"
#include "os/threads.hpp"

namespace farside::job {
namespace {

os::SharedLibrary load() {
    try {
        return os::SharedLibrary("libpmix.so.2");
    } catch (const Error& error) {
        throw Error("the launcher speaks PMIx, but we {}; install it, or add it to LD_LIBRARY_PATH",
                    error.what());
    }
}

struct FreeValue {
    void operator()(pmix_value_t* value) const {
        if (value->type == PMIX_BYTE_OBJECT) std::free(value->data.bo.bytes);
        std::free(value);
    }
};

class Pmix final : public ProcessManager {
  public:
    Pmix() {
        const os::SharedLibrary library = load();
        decltype(&PMIx_Init) init = nullptr;
        library.find("PMIx_Init", init);
        library.find("PMIx_Put", put_);
        library.find("PMIx_Commit", commit_);
        library.find("PMIx_Fence", fence_);
        library.find("PMIx_Get", get_);
        library.find("PMIx_Abort", abort_);
        library.find("PMIx_Finalize", finalize_);
        library.find("PMIx_Error_string", describe_);
        {
            const os::StartingServiceThreads its_progress_thread;
            check(init(&me_, nullptr, 0), "reach the launcher");
        }
        pes_ = get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, PMIX_UINT32)->data.uint32;
    }

    int pe() const override { return static_cast<int>(me_.rank); }

    std::vector<Blob> all_gather(ByteView mine) override {
        const std::string key = fmt::format("farside.{}", rounds_++);
        pmix_value_t value{};
        value.type = PMIX_BYTE_OBJECT;
        value.data.bo = {const_cast<char*>(reinterpret_cast<const char*>(mine.data())),
                         mine.size()};
        check(put_(PMIX_GLOBAL, key.c_str(), &value), "store our address");
        check(commit_(), "publish our address");

        pmix_info_t collect{};
        std::string_view(PMIX_COLLECT_DATA).copy(collect.key, sizeof collect.key - 1);
        collect.value.type = PMIX_BOOL;
        collect.value.data.flag = true;
        const pmix_proc_t everyone = process(PMIX_RANK_WILDCARD);
        check(fence_(&everyone, 1, &collect, 1), "meet the other PEs");

        std::vector<Blob> all;
        for (pmix_rank_t rank = 0; rank < pes_; ++rank) {
            const auto theirs = get(rank, key.c_str(), PMIX_BYTE_OBJECT);
            const auto* const bytes = reinterpret_cast<const std::byte*>(theirs->data.bo.bytes);
            all.emplace_back(bytes, bytes + theirs->data.bo.size);
        }
        return all;
    }

    void abort(int status) noexcept override { abort_(status, "Farside ends the job", nullptr, 0); }
    void leave() noexcept override { finalize_(nullptr, 0); }

  private:
    pmix_proc_t process(pmix_rank_t rank) const {
        pmix_proc_t process = me_;
        process.rank = rank;
        return process;
    }

    std::unique_ptr<pmix_value_t, FreeValue> get(pmix_rank_t rank, const char* key,
                                                 pmix_data_type_t type) const {
        const pmix_proc_t owner = process(rank);
        pmix_value_t* found = nullptr;
        check(get_(&owner, key, nullptr, 0, &found), "learn about the other PEs");
        std::unique_ptr<pmix_value_t, FreeValue> value(found);
        if (value->type != type) throw Error("PMIx gives {} with the wrong type", key);
        return value;
    }

    void check(pmix_status_t status, const char* attempt) const {
        if (status == PMIX_SUCCESS) return;
        throw Error("cannot {} through PMIx: {}; use the libpmix that the launcher was built with",
                    attempt, describe_(status));
    }

    decltype(&PMIx_Put) put_ = nullptr;
    decltype(&PMIx_Commit) commit_ = nullptr;
    decltype(&PMIx_Fence) fence_ = nullptr;
    decltype(&PMIx_Get) get_ = nullptr;
    decltype(&PMIx_Abort) abort_ = nullptr;
    decltype(&PMIx_Finalize) finalize_ = nullptr;
    decltype(&PMIx_Error_string) describe_ = nullptr;
    pmix_proc_t me_{};
    std::uint32_t pes_ = 0;
    int rounds_ = 0;
};

}  // namespace

std::unique_ptr<ProcessManager> ProcessManager::connect_pmix() { return std::make_unique<Pmix>(); }

}  // namespace farside::job
