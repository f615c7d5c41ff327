import warnings

import pytest
from tones import TALK, TALK_TEXT, save_model, say

from ctcfast._command.main import main


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("tiny") / "model")


@pytest.fixture
def run(model, tmp_path, monkeypatch, capsys):
    """In a folder with a recording and its text. It gives the exit status, and what was printed on both streams."""
    monkeypatch.chdir(tmp_path)
    # An old matplotlib gives these as it is imported. Only under pytest are they shown.
    warnings.filterwarnings("ignore", category=DeprecationWarning, module="matplotlib|pyparsing")
    say("talk.wav", TALK)
    (tmp_path / "talk.txt").write_text(TALK_TEXT)

    def run(command):
        name, *rest = command.split()
        try:
            status = main([name, "--model", model, *rest])
        except SystemExit as refusal:
            status = refusal.code
        return status, *capsys.readouterr()

    return run
