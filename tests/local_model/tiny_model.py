"""A made-up checkpoint whose weights recite the alphabet, so that a wrong conversion shows in its output."""

import json
import string

import numpy as np
from gguf.vocab import bytes_to_unicode

WIDTH = 256  # one dimension for each byte
SPECIAL = ["<|im_start|>", "<|im_end|>"]
TOKENS = [*(bytes_to_unicode()[byte] for byte in range(WIDTH)), "ĠĠ", *SPECIAL]
TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:"


def checkpoint(model_type="llama"):
    """The files of a repository, by name."""
    config = {
        "model_type": model_type,
        "vocab_size": len(TOKENS),
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": 4,
        "num_key_value_heads": 4,
        "max_position_embeddings": 65536,
        "rms_norm_eps": 1e-5,
        "rope_theta": 10000,
    }
    tokenizer = {
        "pre_tokenizer": {"pretokenizers": [{"type": "Digits"}]},
        "model": {"vocab": {text: index for index, text in enumerate(TOKENS)}, "merges": [["Ġ", "Ġ"]]},
        "added_tokens": [{"id": TOKENS.index(text), "content": text, "special": True} for text in SPECIAL],
    }
    return {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "tokenizer_config.json": json.dumps({"eos_token": "<|im_end|>", "chat_template": TEMPLATE}).encode(),
        "model.safetensors": _safetensors(_weights()),
    }


def _weights():
    """Each byte is followed by "a", except that a letter is followed by the next. The layer adds nothing."""
    successor = dict(zip(string.ascii_lowercase.encode(), string.ascii_lowercase[1:].encode(), strict=False))
    head = np.zeros((len(TOKENS), WIDTH))
    for byte in range(WIDTH):
        head[successor.get(byte, ord("a")), byte] = 1
    projections = [f"self_attn.{part}" for part in "qkvo"] + [f"mlp.{part}" for part in ("gate", "up", "down")]
    return {
        "model.embed_tokens.weight": np.eye(len(TOKENS), WIDTH),
        "lm_head.weight": head,
        "model.norm.weight": np.ones(WIDTH),
        "model.layers.0.input_layernorm.weight": np.ones(WIDTH),
        "model.layers.0.post_attention_layernorm.weight": np.ones(WIDTH),
        **{f"model.layers.0.{name}_proj.weight": np.zeros((WIDTH, WIDTH)) for name in projections},
    }


def _safetensors(tensors):
    header, data = {}, b""
    for name, values in tensors.items():
        bfloat16 = (values.astype(np.float32).view(np.uint32) >> 16).astype("<u2").tobytes()
        header[name] = {"dtype": "BF16", "shape": values.shape, "data_offsets": [len(data), len(data) + len(bfloat16)]}
        data += bfloat16
    encoded = json.dumps(header).encode()
    return len(encoded).to_bytes(8, "little") + encoded + data
