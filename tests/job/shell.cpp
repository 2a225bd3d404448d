#include "shell.hpp"

#include <sys/wait.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "os/fd.hpp"

Outcome shell(const std::string& script) {
    std::string folder = std::filesystem::temp_directory_path() / "farside-test-XXXXXX";
    if (mkdtemp(folder.data()) == nullptr) return {-1, "", "cannot make a folder"};
    std::ofstream(folder + "/script") << script << '\n';
    setenv("FOLDER", folder.c_str(), 1);
    setenv("BUILD", BUILD_DIR, 1);
    setenv("SOURCE", SOURCE_DIR, 1);
    const int status = std::system(R"(mkdir "$FOLDER/work" && cd "$FOLDER/work" &&
        PATH="$BUILD/bin:$BUILD/tests:$SOURCE/tests/scripts:$PATH" timeout -s KILL 120 bash ../script </dev/null >../out 2>../err)");
    Outcome outcome{WEXITSTATUS(status), farside::os::read_file(folder + "/out").value_or(""),
                    farside::os::read_file(folder + "/err").value_or("")};
    std::filesystem::remove_all(folder);
    return outcome;
}

Outcome with_two_hosts(const std::string& script) {
    return shell("cat >inner <<'END'\n" + script + "\nEND\nisolated two-hosts bash inner");
}

std::vector<std::string> lines_of(const std::string& text) {
    std::vector<std::string> lines;
    std::istringstream stream(text);
    for (std::string line; std::getline(stream, line);) lines.push_back(line);
    return lines;
}

void expect_one_message(const Outcome& outcome, int status, const std::string& pattern) {
    EXPECT_EQ(outcome.status, status) << outcome;
    EXPECT_THAT(lines_of(outcome.err),
                testing::ElementsAre(testing::ContainsRegex("^farside: " + pattern)));
}
