"""Writes a program's man pages, completion and settings file, all from what its --help says.

usage: python3 deploy/describe PROGRAM FOLDER
"""
import shutil
import sys
from pathlib import Path

import completion
import interface
import manual
import settings


def main(path: Path, folder: Path) -> None:
    program = interface.read(path)
    files = {**manual.pages(program),
             f"bash/{path.name}": completion.bash(program),
             f"zsh/_{path.name}": completion.zsh(program),
             **settings.file(program)}
    shutil.rmtree(folder, ignore_errors=True)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
