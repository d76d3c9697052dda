import subprocess
import sys

import pytest

from leadhand.models.local import LocalModel, LocalModelError, default_source
from leadhand.models.local.catalog import GB, QWEN3, SMOLLM3, Machine, choose_source


@pytest.mark.parametrize(
    ("cores", "gigabytes", "has_gpu", "expected"),
    [(2, 24, False, SMOLLM3), (16, 8, False, SMOLLM3), (8, 16, False, QWEN3), (4, 16, True, QWEN3)],
)
def test_the_default_suits_the_machine(cores, gigabytes, has_gpu, expected):
    assert choose_source(Machine(cores, gigabytes * GB, has_gpu)) == expected


def test_the_default_states_its_size_without_touching_the_disk(folder):
    model = LocalModel(default_source(), folder, None)
    assert model.compact and model.download_bytes > GB
    assert not model.is_downloaded() and not folder.exists()


@pytest.mark.parametrize(
    ("source", "name", "compact"),
    [
        ("acme/Chat-1.7B-GGUF", "Chat-1.7B", True),
        ("acme/Chat-135M", "Chat-135M", True),
        ("acme/Chat-30B-A3B-GGUF", "Chat-30B-A3B", False),
        ("acme/chat/q4/chat-14b-Q4_K_M.gguf", "chat-14b-Q4_K_M", False),
        ("acme/chat", "chat", True),
    ],
)
def test_the_name_decides_the_profile(folder, source, name, compact):
    model = LocalModel(source, folder, None)
    assert (model.name, model.compact, model.download_bytes) == (name, compact, None)


@pytest.mark.parametrize("source", ["", "tiny", "a/b/c", "../x", "a/..", "a b/c", "https://huggingface.co/a/b"])
def test_a_malformed_source_lists_the_forms(folder, source):
    with pytest.raises(LocalModelError, match="owner/name"):
        LocalModel(source, folder, None)


@pytest.mark.parametrize("source", ["/no/such/model.gguf", "model.gguf", "models/model.gguf", "./a/model.gguf"])
def test_a_missing_file_is_named(folder, source):
    with pytest.raises(LocalModelError, match=r"model\.gguf does not exist"):
        LocalModel(source, folder, None)


def test_importing_loads_nothing_heavy():
    script = "import sys, leadhand.models.local; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"numpy", "gguf", "huggingface_hub", "xllamacpp"}
