name: unet
_target_: acdc_exp.priors.edm.UNetPrior
unet:  # arguments of diffusers.UNet2DModel
  sample_size: 64
  block_out_channels: [128, 256, 256, 256]
  layers_per_block: 2
  down_block_types: [DownBlock2D, DownBlock2D, AttnDownBlock2D, DownBlock2D]
  up_block_types: [UpBlock2D, AttnUpBlock2D, UpBlock2D, UpBlock2D]
  attention_head_dim: 64
  norm_num_groups: 32
