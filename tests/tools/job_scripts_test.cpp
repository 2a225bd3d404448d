// Command lines that were written for Open MPI's and Hydra's launchers.

#include <fmt/format.h>

#include "job/shell.hpp"

namespace {

using testing::HasSubstr;
using testing::UnorderedElementsAre;

TEST(JobScripts, CountPesInEverySpelling) {
    for (const std::string options :
         {"--allow-run-as-root --oversubscribe -np 3", "-hostfile open-mpi", "--machinefile=pbs",
          "-f hydra", "--host localhost:3", "-H localhost,LOCALHOST,127.0.0.1",
          "-hosts $(hostname) -ppn 3", "-N 3", "-npernode 3",
          "--map-by ppr:3:node:OVERSUBSCRIBE --bind-to none", "-n 3 -map-by socket -bind-to numa",
          "-c 3 -genvall", "-host localhost -host localhost:2",
          "-ppn 1 -n 3 --stdin none --timeout 0", "-n 1 scenarios hello : -np 2"}) {
        EXPECT_EQ(shell("echo localhost slots=3 max_slots=4 >open-mpi; echo localhost:3 >hydra;"
                        "printf 'localhost\\n%.0s' 1 2 3 >pbs; oshrun " +
                        options + " scenarios hello"),
                  (Outcome{0, "3 of 3\n", ""}))
            << options;
    }
}

TEST(JobScripts, GiveEachProgramItsOwnArgumentsVariablesAndFolder) {
    EXPECT_THAT(lines_of(shell(R"(mkdir sub; show='echo $FARSIDE_PE $0 $A $B ${PWD##*/}'
        oshrun -genv A 1 -env B 2 sh -c "$show" a : -n 2 -wdir sub -x B=3 sh -c "$show" b)")
                             .out),
                UnorderedElementsAre("0 a 1 2 work", "1 b 1 3 sub", "2 b 1 3 sub"));
    EXPECT_EQ(shell("oshrun -n 1 -- echo a : b").out, "a : b\n");
    expect_one_message(shell("oshrun -wdir absent true"), 126,
                       R"(cannot enter the folder "absent")");
}

TEST(JobScripts, TagOutput) {
    const std::string program = " -n 2 sh -c 'printf a; echo b; echo c >&2'";
    EXPECT_THAT(lines_of(shell("oshrun --tag-output" + program + " 2>&1").out),
                UnorderedElementsAre("[1,0]<stdout>:ab", "[1,1]<stdout>:ab", "[1,0]<stderr>:c",
                                     "[1,1]<stderr>:c"));
    EXPECT_THAT(lines_of(shell("oshrun -l" + program).out),
                UnorderedElementsAre("[0] ab", "[1] ab"));
}

TEST(JobScripts, PlaceByTheMachinesParts) {
    // hwloc then only pretends to bind.
    const auto bindings = [](const std::string& options) {
        return shell("HWLOC_SYNTHETIC='pack:2 core:2 pu:1' oshrun --report-bindings " + options +
                     " true 2>&1 | sed 's/.* //' | xargs")
            .out;
    };
    EXPECT_EQ(bindings(""), "0 1 2 3\n");
    EXPECT_EQ(bindings("--map-by socket"), "0 2 1 3\n");
    EXPECT_EQ(bindings("--map-by ppr:1:socket"), "0,1 2,3\n");
    EXPECT_EQ(bindings("--map-by slot:PE=2"), "0,1 2,3\n");
    EXPECT_EQ(bindings("-n 4 --bind-to socket"), "0,1 0,1 2,3 2,3\n");
}

TEST(JobScripts, NoteWhatIsIgnoredAndRefuseWhatIsUnknown) {
    expect_one_message(shell("oshrun --mca btl self --mca pml ucx -n 1 true"), 0,
                       "note: --mca is ignored");
    for (const std::string option : {"-hurry", "--hostfil", "-np4x"})
        expect_one_message(shell("oshrun " + option + " -n 1 true"), 2,
                           "\"" + option + "\" is not an option");
    expect_one_message(shell("oshrun -n 1 true :"), 2, "no program to run");
    expect_one_message(shell("oshrun --bind-to chair true"), 2,
                       R"(--bind-to: "chair" is not one of core)");
    expect_one_message(shell("oshrun -n 4 -N 2 true"), 2, "4 PEs do not fit on this machine");
    expect_one_message(shell("oshrun --timeout 1 sleep 100"), 110,
                       "the time that --timeout allows has run out");
}

// These only show the command, so no host is contacted.
std::string hosts_from(const std::string& bytes) {
    const Outcome outcome = shell(
        "printf '" + bytes +
        "' >hosts; FARSIDE_LAUNCHER=mpiexec.hydra oshrun --show -f hosts ./x | cut -d' ' -f2-");
    return outcome.out + outcome.err;
}

TEST(JobScripts, ReadHostFilesAsUsersSaveThem) {
    for (const std::string file : {R"(a:2\nb:3\n)", R"(a:2\r\nb:3)", R"(a:2\rb:3\r)",
                                   R"(\xef\xbb\xbfa slots=2\r\nb\tslots = 3 \r\n)",
                                   R"(# two hosts\n\n  A SLOTS=2 # fast\n\t\nb\nb\nB\n)"})
        EXPECT_EQ(hosts_from(file), "-hosts a:2,b:3 -n 5 ./x\n") << file;
    EXPECT_THAT(hosts_from(R"(\xff\xfea\0\n\0)"), HasSubstr("save it as UTF-8"));
    EXPECT_THAT(hosts_from(R"(# none\n)"), HasSubstr("names no host"));
    EXPECT_THAT(hosts_from(R"(a\nb slots=many\n)"),
                HasSubstr(R"(line 2: "many" is not a number of slots)"));
    EXPECT_THAT(hosts_from(R"(a b\n)"), HasSubstr(R"(line 1: "b" is not understood)"));
    EXPECT_THAT(hosts_from(R"(a;reboot\n)"), HasSubstr("is not a host"));
    expect_one_message(shell("oshrun -f /dev/zero true"), 2, ".* is over 16 MiB");
}

TEST(JobScripts, TranslateForTheLauncherThatIsInstalled) {
    const auto shown = [](const std::string& launcher) {
        return shell(
                   R"(printf '#!/bin/sh\necho slurm 22.05' >srun; chmod +x srun
            env -i PATH="$PATH" SHMEM_DEBUG=1 FARSIDE_LAUNCHER=)" +
                   launcher +
                   R"( oshrun -q --show -hosts a,b -ppn 2 -genv X 'y z' --mca k v -iface eth1 -l -wdir /w ./x "it's" | cut -d' ' -f2-)")
            .out;
    };
    EXPECT_EQ(shown("mpirun.openmpi"),
              "--mca k v --map-by ppr:2:node:OVERSUBSCRIBE --tag-output --host a:1,b:1 -n 4 -x "
              "SHMEM_DEBUG "
              "-x FARSIDE_LAUNCHER -x 'X=y z' --wdir /w ./x 'it'\\''s'\n");
    EXPECT_EQ(shown("mpiexec.hydra"),
              "-iface eth1 -hosts a:1,b:1 -ppn 2 -prepend-pattern '[%r] ' -genv X 'y z' -n 4 -wdir "
              "/w ./x 'it'\\''s'\n");
    EXPECT_EQ(shown("./srun"),
              "--mpi=pmix --ntasks=4 --ntasks-per-node=2 --nodelist=a,b --label --chdir=/w env "
              "'X=y z' ./x 'it'\\''s'\n");
    expect_one_message(shell("PATH=$BUILD/bin oshrun --show -H a ./x"), 127,
                       "this job has PEs on a.* install Open MPI");
    EXPECT_THAT(shell("SLURM_JOB_NUM_NODES=2 oshrun --show -n 4096 ./x").out, HasSubstr("-n 4096"));
    EXPECT_THAT(shell("SLURM_JOB_NUM_NODES=2 oshrun --show -n 1 ./x").out,
                HasSubstr("starts this job itself"));
}

TEST(JobScripts, KeepEachProgramsHostsAndOpenMpisOwnPlacement) {
    const auto shown = [](const std::string& options) {
        return shell(
                   "echo a slots=2 username=u >1; printf 'b slots=0\\nc\\n' >2; env -i "
                   "PATH=\"$PATH\" oshrun --show --mca k v " +
                   options + " | cut -d' ' -f5-")
            .out;
    };
    EXPECT_EQ(shown("-hostfile 1 x : -hostfile 2 y"),
              "--map-by slot:OVERSUBSCRIBE --host u@a:2 -n 1 x : --host 'c:*' -n 1 y\n");
    EXPECT_EQ(shown("-H a --rankfile r x"), "--rankfile r --host a:1 -n 1 x\n");
    EXPECT_EQ(shown("-H a --nooversubscribe --bind-to core:overload-allowed x"),
              "--map-by slot:NOOVERSUBSCRIBE --bind-to core:overload-allowed --host a:1 -n 1 x\n");
}

TEST(JobScripts, HandOnJobsForOtherHosts) {
    EXPECT_EQ(
        shell("FARSIDE_RAILS=lo oshrun -launcher fork -iface lo -hosts a,b -ppn 2 scenarios hello"),
        (Outcome{0, "4 of 4\n", ""}));
}

TEST(JobScripts, HandOnProgramsThatUseMpi) {
    if (sanitized) GTEST_SKIP() << "the MPIs leak";
    const std::string source = R"(cat >p.c <<'END'
#include <mpi.h>
#include <shmem.h>
#include <stdio.h>
int main(void) {
    int ranks;
    MPI_Init(NULL, NULL), shmem_init();
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (shmem_my_pe() == 0) printf("%d ranks, %d PEs\n", ranks, shmem_n_pes());
    shmem_finalize(), MPI_Finalize();
}
END
)";
    for (const std::string mpi : {"openmpi", "mpich"}) {
        const std::string build = fmt::format("{}FARSIDE_CC=mpicc.{} oshcc p.c && ", source, mpi);
        EXPECT_EQ(shell(build + "oshrun --allow-run-as-root -n 3 env ./a.out"),
                  (Outcome{0, "3 ranks, 3 PEs\n", ""}))
            << mpi;
        EXPECT_THAT(shell(build + "oshrun -n 2 sh -c 'exec ./a.out'").err,
                    HasSubstr("each PE is a world of one rank"))
            << mpi;
    }
}

TEST(JobScripts, AskTheCompilerWrapperForItsFlags) {
    EXPECT_EQ(shell("for flag in -show -showme --showme -link_info; do oshcc $flag; done | sort -u "
                    "| grep -c -- -lfarside-shmem")
                  .out,
              "1\n");
    EXPECT_EQ(shell(R"sh(eval "cc $(oshcc --showme:compile) -c $SOURCE/examples/heat.c"
        eval "cc heat.o $(oshcc -showme:link)" && oshrun -n 2 ./a.out >/dev/null)sh"),
              (Outcome{0, "", ""}));
    EXPECT_THAT(shell("oshcc --showme:compile").out, testing::Not(HasSubstr(" -l")));
    EXPECT_EQ(shell("oshcc --showme:colour").status, 2);
}

}  // namespace
