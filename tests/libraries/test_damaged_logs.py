"""Fuzzes the reader of demonstrations, which is in Python and so beyond tools/fuzz."""

import importlib
import io
import os
import random
import zipfile

import guided
import numpy as np
import pytest
from translating import task_of


def zipped(members, compression):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return file.getvalue()


def damaged(content, chance):
    content = bytearray(content)
    for _ in range(chance.randint(1, 3)):
        content[chance.randrange(len(content))] = chance.choice(
            [chance.randrange(256), *b"019(),-fiUSb"]
        )
    return content[: chance.randrange(len(content))] if chance.random() < 0.1 else content


@pytest.mark.parametrize("history", [0, 2])
def test_a_damaged_file_is_read_or_refused_with_a_message(tmp_path, history):
    reader = importlib.import_module("eligo_bridge.demonstrations")
    task = task_of(guided.Dial.observation_space)
    members = {}
    for name, array in (guided.log(6) | {"dones": np.arange(6) % 3 == 2}).items():
        np.save(file := io.BytesIO(), array)
        members[f"{name}.npy"] = file.getvalue()
    path, memory = tmp_path / "log.npz", os.open(tmp_path / "rows", os.O_RDWR | os.O_CREAT)
    os.truncate(memory, 1 << 16)
    chance, read = random.Random(history), 0
    trials = int(os.environ.get("FUZZ_TRIALS", 1000))
    for trial in range(trials):
        compression = chance.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
        if trial % 2:
            path.write_bytes(damaged(zipped(members, compression), chance))
        else:  # Within the archive, so that its checksums hold.
            name = chance.choice(list(members))
            path.write_bytes(zipped(members | {name: damaged(members[name], chance)}, compression))
        try:
            rows = reader.Demonstrations(task, history, memory, str(path))
            rows.fill(0)
        except reader.Fault:
            continue
        read += 1
        assert np.isfinite(rows.observations).all() and np.isfinite(rows.amounts).all()
    os.close(memory)
    assert 0.02 * trials < read < 0.9 * trials
