// PMIx, as Open MPI's mpirun and Slurm's srun offer it. Its library counts its users, so an MPI in
// the same program shares it. Its macros call into the library, so structures are filled by hand.

#include <pmix.h>

#include <algorithm>
#include <sstream>
#include <string>

#include "base/error.hpp"
#include "job/bootstrap/process_manager.hpp"
#include "os/program/shared_library.hpp"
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
        if (value->type == PMIX_STRING) std::free(value->data.string);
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
        pes_ = find(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, PMIX_UINT32)->data.uint32;
    }

    int pe() const override { return static_cast<int>(me_.rank); }
    int pes() const override { return static_cast<int>(pes_); }

    std::vector<int> pes_on_node() override {
        std::vector<int> found;
        try {
            std::istringstream list(
                find(PMIX_RANK_WILDCARD, PMIX_LOCAL_PEERS, PMIX_STRING)->data.string);
            for (int pe = 0; list >> pe; list.ignore()) found.push_back(pe);
        } catch (const Error&) {
            return all_pes();
        }
        std::ranges::sort(found);
        return std::ranges::binary_search(found, pe()) ? found : all_pes();
    }

    Blob get(int pe, int posting) override {
        const auto theirs =
            find(static_cast<pmix_rank_t>(pe), key(posting).c_str(), PMIX_BYTE_OBJECT);
        const auto* const bytes = reinterpret_cast<const std::byte*>(theirs->data.bo.bytes);
        return {bytes, bytes + theirs->data.bo.size};
    }
    bool answers_later() const override { return true; }

    void abort(int status) noexcept override { abort_(status, "Farside ends the job", nullptr, 0); }
    void leave() noexcept override { finalize_(nullptr, 0); }

  private:
    static std::string key(int posting) { return fmt::format("farside.{}", posting); }

    void put(int posting, ByteView mine) override {
        pmix_value_t value{};
        value.type = PMIX_BYTE_OBJECT;
        value.data.bo = {const_cast<char*>(reinterpret_cast<const char*>(mine.data())),
                         mine.size()};
        check(put_(PMIX_GLOBAL, key(posting).c_str(), &value), "store our address");
        check(commit_(), "publish our address");
    }

    // Data that a server fetches on demand may be cached before a later posting has joined it.
    void fence() override {
        pmix_info_t collect{};
        std::string_view(PMIX_COLLECT_DATA).copy(collect.key, sizeof collect.key - 1);
        collect.value.type = PMIX_BOOL;
        collect.value.data.flag = true;
        const pmix_proc_t everyone = process(PMIX_RANK_WILDCARD);
        check(fence_(&everyone, 1, &collect, 1), "meet the other PEs");
    }

    pmix_proc_t process(pmix_rank_t rank) const {
        pmix_proc_t process = me_;
        process.rank = rank;
        return process;
    }

    std::unique_ptr<pmix_value_t, FreeValue> find(pmix_rank_t rank, const char* key,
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
};

}  // namespace

std::unique_ptr<ProcessManager> ProcessManager::connect_pmix() { return std::make_unique<Pmix>(); }

}  // namespace farside::job
