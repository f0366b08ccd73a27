"""The class archive, made by a real JVM from a short list of classes."""

import os
import subprocess

from lakecrawl.store import fast_start
from lakecrawl.store.jvm import find_java


def make(folder, name):
    (listed := folder / "classes-1.list").write_text("java/lang/Object\njava/util/ArrayList\njava/util/Arr")
    (folder / f"classes-{name}.tried").touch()
    fast_start._make(find_java(), "", listed, folder / f"classes-{name}.jsa")


def test_an_archive_loads_pushes_out_the_oldest_and_leaves_nothing_to_stop_its_remaking(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "nice", lambda _: None)
    for age in range(fast_start.KEPT_ARCHIVES):
        (old := tmp_path / f"classes-old{age}.jsa").touch()
        os.utime(old, (1000 - age, 1000 - age))
    make(tmp_path, "new")
    assert {path.name for path in tmp_path.iterdir()} == {"classes-new.jsa", "classes-old0.jsa", "classes-old1.jsa"}
    flags = ["-Xshare:on", "-XX:+UseSerialGC", f"-XX:SharedArchiveFile={tmp_path / 'classes-new.jsa'}"]
    assert "sharing" in subprocess.run([find_java(), *flags, "-version"], capture_output=True, text=True).stderr
