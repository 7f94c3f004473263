"""Tiny diffusers pipelines with random weights, and an orthogonal autoencoder."""

import json
import string

import torch
import torch.nn.functional as F

from acdc_exp.core.random import BatchGenerator

TINY_LAYOUT = {"block_out_channels": [8, 8], "layers_per_block": 1, "norm_num_groups": 4}
TINY_UNET = TINY_LAYOUT | {
    "sample_size": 8,
    "down_block_types": ["DownBlock2D", "AttnDownBlock2D"],
    "up_block_types": ["AttnUpBlock2D", "UpBlock2D"],
}
TINY_AUTOENCODER = TINY_LAYOUT | {
    "down_block_types": ["DownEncoderBlock2D"] * 2,
    "up_block_types": ["UpDecoderBlock2D"] * 2,
}
LATENT_BETAS = {"beta_schedule": "scaled_linear", "beta_start": 0.00085, "beta_end": 0.012, "clip_sample": False}


def update_config(path, changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def save_pipeline(directory, scheduler="DDPMScheduler", **options):
    import diffusers

    pipeline = diffusers.DDPMPipeline(diffusers.UNet2DModel(**TINY_UNET), getattr(diffusers, scheduler)(**options))
    pipeline.save_pretrained(directory)
    return pipeline


def save_ldm_pipeline(directory):
    import diffusers

    vqvae = diffusers.VQModel(**TINY_AUTOENCODER, scaling_factor=0.7)
    vqvae.quantize.embedding.weight.data.normal_()
    pipeline = diffusers.LDMPipeline(vqvae, diffusers.UNet2DModel(**TINY_UNET), diffusers.DDIMScheduler(**LATENT_BETAS))
    pipeline.save_pretrained(directory)
    return pipeline


def save_stable_diffusion_pipeline(directory, **save_options):
    import diffusers
    import transformers

    tokens = ["<|startoftext|>", "<|endoftext|>", *(c + end for c in string.ascii_lowercase for end in ("", "</w>"))]
    text_config = transformers.CLIPTextConfig(
        vocab_size=len(tokens),
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=12,
        bos_token_id=0,
        eos_token_id=1,
    )
    unet = diffusers.UNet2DConditionModel(
        **TINY_LAYOUT,
        sample_size=8,
        down_block_types=["CrossAttnDownBlock2D", "DownBlock2D"],
        up_block_types=["UpBlock2D", "CrossAttnUpBlock2D"],
        cross_attention_dim=8,
        attention_head_dim=2,
    )
    pipeline = diffusers.StableDiffusionPipeline(
        vae=diffusers.AutoencoderKL(**TINY_AUTOENCODER),
        text_encoder=transformers.CLIPTextModel(text_config).eval(),
        tokenizer=transformers.CLIPTokenizer({t: i for i, t in enumerate(tokens)}, [], model_max_length=12),
        unet=unet,
        scheduler=diffusers.DDIMScheduler(**LATENT_BETAS, steps_offset=1),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )
    pipeline.save_pretrained(directory, **save_options)
    return pipeline


class OrthogonalAutoencoder:
    """A random rotation of each 2×2 block of a colour image."""

    def __init__(self):
        self.matrix = torch.linalg.qr(torch.randn(12, 12)).Q[..., None, None]

    def encode(self, x):
        return F.conv2d(F.pixel_unshuffle(x, 2), self.matrix)

    def decode(self, z):
        return F.pixel_shuffle(F.conv_transpose2d(z, self.matrix), 2)

    def convert_denoiser(self, denoise):
        return lambda z, sigma: self.encode(denoise(self.decode(z), sigma))


class EncodedGenerator(BatchGenerator):
    """The noise that a pixel-space solver would draw, in the latent space of an orthogonal autoencoder."""

    def __init__(self, seeds, autoencoder):
        super().__init__(seeds)
        self.autoencoder = autoencoder

    def like(self, z):
        return self.autoencoder.encode(super().like(self.autoencoder.decode(z)))
