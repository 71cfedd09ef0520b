"""The commented settings file: deploy/settings holds its opening and the values that it sets."""
import re

from interface import DEPLOY, Command, Program, run


def is_key(program: Program, command: Command, name: str) -> bool:
    """The second line is malformed, so the program never gets further than reading the file."""
    refusal = run(program.path, *command.words[1:], "--config", "/dev/stdin",
                  text=f"{name} = 1\n[\n")
    return "unknown key" not in refusal.stderr


def file(program: Program) -> dict[str, str]:
    command = next(command for command in program.root.walk()
                   if any(option.name == "config" for option in command.options))
    name = f"{program.path.name.removeprefix('kvmfleet-')}.conf"
    opening, _, assignments = (DEPLOY / "settings" / name).read_text().partition("\n\n")
    values = dict(re.findall(r"(.+) = (.+)", assignments))
    lines = [opening.rstrip()]
    for option in command.options:
        if not is_key(program, command, option.name):
            continue
        lines += ["", f"# {option.help}"]
        if option.name in values:
            lines.append(f"{option.name} = {values[option.name]}")
        else:
            lines.append(f"#{option.name} = {option.argument or 'yes'}")
    return {f"settings/{name}": "\n".join([*lines, ""])}
