"""Man pages: one for each command.

deploy/manual holds what --help does not say of a program: a summary, a paragraph, and then roff.
"""
import re

from interface import DEPLOY, Command, Program

PROGRAMS = {"kvmfleet": 1, "kvmfleet-agent": 8, "kvmfleet-aggregator": 8}


def roff(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    text = re.sub(r"`([^`]*)`", r"\\fB\1\\fR", text)
    return rf"\&{text}" if text.startswith(".") else text


def synopsis(command: Command) -> list[str]:
    name = " ".join(command.words)
    lines = [".SH SYNOPSIS"]
    for usage in command.usages:
        lines += [rf"\fB{roff(name)}\fR{roff(usage.removeprefix(name))}", ".br"]
    return lines[:-1]


def description(command: Command, opening: str) -> list[str]:
    text = "\n".join([opening, "", *map(str.strip, command.description)]).strip()
    paragraphs = ["\n".join(map(roff, part.splitlines())) for part in re.split(r"\n\n+", text)]
    return [".SH DESCRIPTION", "\n.PP\n".join(paragraphs)] if text else []


def commands(command: Command, section: int) -> list[str]:
    lines = []
    for child in command.commands:
        lines += [".TP", f".BR {roff('-'.join(child.words))} ({section})", roff(child.summary)]
    return [".SH COMMANDS", *lines] if lines else []


def options(command: Command) -> list[str]:
    lines = []
    group = "Options"
    for option in command.options:
        if option.group != group:
            group = option.group
            lines.append(f".SS {roff(group or 'General')}")
        flags = [f"-{option.letter}"] * bool(option.letter) + [f"--{option.name}"]
        argument = rf" \fI{roff(option.argument)}\fR" if option.argument else ""
        lines += [".TP", ", ".join(rf"\fB{roff(flag)}\fR" for flag in flags) + argument,
                  roff(option.help)]
    return [".SH OPTIONS", *lines] if lines else []


def page(program: Program, command: Command) -> str:
    name = "-".join(command.words)
    section = PROGRAMS[program.path.name]
    if command is program.root:
        summary, opening, closing = (DEPLOY / "manual" / name).read_text().split("\n\n", 2)
        others = [other for other in PROGRAMS if other != name]
    else:
        summary, opening, closing = command.summary, "", ""
        others = [program.path.name]
    references = ",\n".join(f".BR {roff(other)} ({PROGRAMS[other]})" for other in others)
    return "\n".join([
        f'.TH {name.upper()} {section} "" "kvmfleet {program.version}" "kvmfleet manual"',
        ".nh", ".ad l", ".SH NAME", rf"{name} \- {roff(summary)}", *synopsis(command),
        *description(command, opening), *commands(command, section), *options(command),
        *closing.splitlines(), ".SH SEE ALSO", references,
        ".PP", "The manual is in the documentation folder of the package kvmfleet.", ""])


def pages(program: Program) -> dict[str, str]:
    section = PROGRAMS[program.path.name]
    return {f"man/man{section}/{'-'.join(command.words)}.{section}": page(program, command)
            for command in program.root.walk()}
