"""Follows a page of the manual as a reader would: saves its files, and runs its commands in one shell.

usage: follow.py BUILD_FOLDER PAGE

What follows a code block's language says what to do with it:

    c file=hello.c    Save it under that name.
    sh                Run it. It must succeed.
    sh status=66      Its last command must end with that status.
    text output       The last commands have printed each of its lines, perhaps as part of a longer one.
    sh needs=gpu      Run it only if that is a command here. Hardware never is. Its syntax is still checked.
    sh run-by=dev     .ci/run already does the same through ./dev.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"^```(\w*)([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def script_for(page: Path) -> str:
    lines = ["set -e"]
    for language, words, text in BLOCK.findall(page.read_text()):
        options = dict(word.partition("=")[::2] for word in words.split())
        if "file" in options:
            lines.append(f"printf %s {shlex.quote(text)} >{options['file']}")
        elif "output" in options:
            lines += [f"grep -qF -- {shlex.quote(line.strip())} .output" for line in text.splitlines()]
        elif language != "sh":
            if language != "text":
                sys.exit(f"{page}: nothing checks a block of {language!r}; give it a file=, or make it text")
        elif "run-by" in options:
            subprocess.run(["bash", "-n"], input=text, text=True, check=True)
        else:
            if "status" in options:
                text = f"{text.rstrip()} && false || [ $? = {options['status']} ]\n"
            lines.append(f"if command -v {options.get('needs', 'bash')}; then\n{text}fi >.output 2>&1")
            lines.append("[ $? = 0 ]")  # set -e passes over the failure of `first && second`
    if len(lines) == 1:
        sys.exit(f"{page} has nothing to run")
    return "\n".join(lines)


def main() -> None:
    build, page = (Path(argument).resolve() for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as name:
        checkout = Path(name)
        (checkout / "build").mkdir()
        (checkout / "build/release").symlink_to(build)
        for folder in ("bench", "examples", "frontends", "include", "src", "tests"):
            (checkout / folder).symlink_to(SOURCE / folder)
        report = """trap 'echo "FAILED: $BASH_COMMAND" >&3; cat .output >&3' ERR; exec 3>&2"""
        command = ["timeout", "200", "bash", "-c", f"{report}\n{script_for(page)}"]
        environment = os.environ | {"HOME": name}
        sys.exit(subprocess.run(command, cwd=checkout, env=environment, stdin=subprocess.DEVNULL).returncode)


if __name__ == "__main__":
    main()
