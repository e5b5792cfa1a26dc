"""Small random checkpoints, as transformers, timm and sentence-transformers save them."""

import json

import torch
import transformers
from safetensors.torch import save_file

SMALL = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
TEXT = SMALL | {"vocab_size": 50, "max_position_embeddings": 34, "initializer_range": 0.2}
IMAGE = SMALL | {"image_size": 32, "patch_size": 8, "initializer_range": 0.2}
WHISPER = {
    "vocab_size": 60, "num_mel_bins": 8, "d_model": 32, "max_source_positions": 20,
    "max_target_positions": 12,
    "encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 32, "init_std": 0.2,
    "decoder_layers": 2, "decoder_attention_heads": 4, "decoder_ffn_dim": 32, "decoder_start_token_id": 3,
    "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "begin_suppress_tokens": None,
}  # fmt: skip


def write(folder, name, value):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(json.dumps(value), encoding="utf-8")


def edit(folder, **changes):
    write(folder, "config.json", json.loads((folder / "config.json").read_bytes()) | changes)


def saved(folder, class_name, settings):
    """Returns the model that was saved."""
    torch.manual_seed(1)
    model_class = getattr(transformers, class_name)
    model = model_class(model_class.config_class(**settings)).eval()
    model.save_pretrained(folder)
    return model


def embedder(folder, pooling):
    """Returns the encoder, and the Dense module's layer, which is followed by tanh and by normalizing."""
    encoder = saved(folder, "BertModel", TEXT)
    kinds = {"": "Transformer", "1_Pooling": "Pooling", "2_Dense": "Dense", "3_Normalize": "Normalize"}
    modules = [{"path": path, "type": f"sentence_transformers.models.{kind}"} for path, kind in kinds.items()]
    write(folder, "modules.json", modules)
    write(folder, "sentence_bert_config.json", {"max_seq_length": 12})
    write(folder, "1_Pooling/config.json", pooling)
    write(folder, "2_Dense/config.json", {"activation_function": "torch.nn.modules.activation.Tanh"})
    dense = torch.nn.Linear(64, 16)
    weights = {f"linear.{name}": value for name, value in dense.state_dict().items()}
    save_file(weights, folder / "2_Dense/model.safetensors")
    return encoder, dense


def of_timm(folder, architecture, **arguments):
    import timm

    torch.manual_seed(1)
    model = timm.create_model(architecture, num_classes=7, **arguments).eval()
    folder.mkdir(exist_ok=True)
    timm.models._hub.save_for_hf(model, folder, model_args=arguments, safe_serialization=True)
    return model
