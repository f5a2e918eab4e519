"""What the entry point does for every command, shown with commands made for the test."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import ctypes, signal, click
from repro.cli.main import cli, main

@cli.command()
def say():
    click.echo("\\u22120.5 \\xe9 \\u03b3")

@cli.command()
def build():
    ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))()  # as llvmlite calls back
    click.echo("went on")

signal.signal(signal.SIGINT, signal.default_int_handler)
main()
"""


def run(command, stdout=subprocess.PIPE, **variables):
    line = [sys.executable, "-c", PROGRAM, command]
    done = subprocess.run(line, stdout=stdout, stderr=subprocess.PIPE, env=os.environ | variables)
    return done.returncode, (done.stdout or b"").strip(), done.stderr.strip()


def test_text_that_the_terminal_lacks_is_spelt_out():
    assert run("say", PYTHONIOENCODING="cp1252") == (0, b"-0.5 \xe9 \\u03b3", b"")


def test_an_interrupt_inside_a_callback_from_c_ends_the_command():
    assert run("build") == (130, b"", b"Error: interrupted")


@pytest.mark.skipif(os.name != "posix", reason="pipes")
@pytest.mark.parametrize("command", ["say", "--help"])
def test_a_closed_pipe_ends_the_command_quietly(command):
    reading, writing = os.pipe()
    os.close(reading)
    assert run(command, writing) == (141, b"", b"")
    os.close(writing)
