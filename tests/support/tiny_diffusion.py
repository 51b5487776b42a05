"""Small diffusers pipelines in the folder formats of the real ones."""

import json

import torch


def save_pixel_model(folder, seed=0):
    from diffusers import DDPMPipeline, DDPMScheduler, UNet2DModel

    torch.manual_seed(seed)
    blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"], "add_attention": False}
    unet = UNet2DModel(sample_size=16, block_out_channels=[8], layers_per_block=1, norm_num_groups=2, **blocks)
    DDPMPipeline(unet, DDPMScheduler()).save_pretrained(folder)
    return folder


def save_stable_diffusion(folder):
    """Stable Diffusion 1.5's components, schedule and files, with few channels."""
    from diffusers import AutoencoderKL, PNDMScheduler, StableDiffusionPipeline, UNet2DConditionModel
    from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

    torch.manual_seed(0)
    (folder / "tokenizer").mkdir(parents=True)
    letters = [letter + end for letter in "abcdefghijklmnopqrstuvwxyz" for end in ("", "</w>")]
    vocabulary = {token: index for index, token in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])}
    (folder / "tokenizer/vocab.json").write_text(json.dumps(vocabulary))
    (folder / "tokenizer/merges.txt").write_text("#version: 0.2\n")
    small = {"layers_per_block": 1, "norm_num_groups": 2}
    text = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    StableDiffusionPipeline(
        vae=AutoencoderKL(
            block_out_channels=[4] * 4,
            down_block_types=["DownEncoderBlock2D"] * 4,
            up_block_types=["UpDecoderBlock2D"] * 4,
            **small,
        ),
        text_encoder=CLIPTextModel(CLIPTextConfig(vocab_size=54, bos_token_id=52, eos_token_id=53, **text)),
        tokenizer=CLIPTokenizer.from_pretrained(folder / "tokenizer"),
        unet=UNet2DConditionModel(
            sample_size=64,
            block_out_channels=[8],
            down_block_types=["CrossAttnDownBlock2D"],
            up_block_types=["CrossAttnUpBlock2D"],
            cross_attention_dim=8,
            attention_head_dim=2,
            **small,
        ),
        scheduler=PNDMScheduler(beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear", steps_offset=1),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    ).save_pretrained(folder)
    return folder


def save_sdxl(stable_diffusion, folder):
    """A second text encoder, and a U-Net that also takes its pooled output and the image's size."""
    from diffusers import StableDiffusionPipeline, StableDiffusionXLPipeline, UNet2DConditionModel
    from transformers import CLIPTextModelWithProjection

    base = StableDiffusionPipeline.from_pretrained(stable_diffusion)
    base.tokenizer.model_max_length = 77
    added = {
        "addition_embed_type": "text_time",
        "addition_time_embed_dim": 4,
        "projection_class_embeddings_input_dim": 536,
    }
    pipeline = StableDiffusionXLPipeline(
        **{name: getattr(base, name) for name in ("vae", "text_encoder", "tokenizer", "scheduler")},
        text_encoder_2=CLIPTextModelWithProjection(base.text_encoder.config).eval(),
        tokenizer_2=base.tokenizer,
        unet=UNet2DConditionModel.from_config(base.unet.config, cross_attention_dim=16, **added),
    )
    pipeline.save_pretrained(folder)
    return pipeline
