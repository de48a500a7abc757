"""Completion and the man page, as the shells and mandoc read them."""

import os
import re
import shutil
import subprocess

import pytest

ASK_BASH = """source <(autotune completion bash)
read -ra COMP_WORDS <<<"$LINE"; [[ $LINE == *' ' ]] && COMP_WORDS+=('')
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_autotune autotune "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}"
"""
ASK_FISH = 'autotune completion fish | source; complete -C "$LINE" | cut -f1'
# Zsh completes only at a terminal, so another is given the line and a tab, and prints what that made of it.
ASK_ZSH = r"""zmodload zsh/zpty; zpty inner zsh -f
zpty -w inner 'autoload compinit; compinit -uD; source <(autotune completion zsh)
show() { zle complete-word; print -r "<""<$BUFFER>"">" }; zle -N show; bindkey "^T" show; print RE""ADY'
zpty -r inner printed '*READY*'; zpty -wn inner "$LINE"$'\C-t'
zpty -r inner printed '*<<*>>*'; print -r -- ${${=${${printed##*<<}%%>>*}}[-1]}
"""


def with_tool(name, *values):
    return pytest.param(name, *values, marks=pytest.mark.needs(shutil.which(name), name), id=name)


@pytest.mark.parametrize(
    "shell, script",
    [with_tool("bash", ASK_BASH), with_tool("fish", ASK_FISH), with_tool("zsh", ASK_ZSH)],
)
def test_a_shell_completes_commands_options_and_files(cli, shell, script):
    cli.write("softmax.json", {})
    path = f"{cli.binary.parent}:{os.environ['PATH']}"
    for line, word in {
        "autotune doc": "doctor",
        "autotune --budg": "--budget",
        "autotune gc --dry": "--dry-run",
        "autotune tune --topn 2 soft": "softmax.json",
        "autotune completion zs": "zsh",
    }.items():
        environment = {"PATH": path, "LINE": line, "HOME": str(cli.folder), "TERM": "xterm"}
        printed = subprocess.check_output(
            [shell, "-c", script], cwd=cli.folder, env=environment, text=True, timeout=120
        )
        assert [offer.rstrip("=") for offer in printed.split()] == [word]


@pytest.mark.needs(shutil.which("mandoc"), "mandoc")
def test_the_man_page_has_every_command_and_option(cli):
    page = subprocess.check_output(["mandoc", "-Tascii", "-Werror"], input=cli("man").stdout, text=True)
    sections = re.split(r"\n   autotune ", re.sub(r".\x08", "", page))
    commands = re.findall(r"^  ([a-z-]+)  ", cli("--help").stdout.partition("Options:")[0], re.MULTILINE)
    assert len(commands) == len(sections) - 1 > 20
    for command, section in zip(commands, sections[1:], strict=True):
        options = re.findall(r"^  (--[a-z-]+)", cli(command, "--help").stdout, re.MULTILINE)
        assert section.startswith(command)
        assert {*options} <= {*re.findall(r"--[a-z-]+", sections[0] + section)}
