nnspec: 1
name: unet
title: U-Net-{upper(variant)}
doc: Gives each pixel of a {height} × {width} image one of {classes} classes.
source: "Ronneberger et al., U-Net: Convolutional Networks for Biomedical Image Segmentation, 2015"
proof: MONAI's BasicUNet, with random weights
label: Encoder and decoder
notes:
  - The way down learns what is in the image. The skips tell the way up where it is.
  - Unlike in the paper, convolutions are padded and normalised, so the skips need no cropping.
  - As in MONAI, the last up-convolution keeps its width.
imports: [conv-blocks]

params:
  classes: 2
  height: 256          # both multiples of 16
  width: 256
  colours: 3

variants:
  s: {channels: 32}
  b: {channels: 64}    # the paper's encoder

inputs:
  image: [colours, height, width]

nodes:
  enc1:   {op: DoubleConv, out: channels}
  pool1:  {op: MaxPool2d, kernel_size: 2}
  enc2:   {op: DoubleConv, out: 2 * channels}
  pool2:  {op: MaxPool2d, kernel_size: 2}
  enc3:   {op: DoubleConv, out: 4 * channels}
  pool3:  {op: MaxPool2d, kernel_size: 2}
  enc4:   {op: DoubleConv, out: 8 * channels}
  pool4:  {op: MaxPool2d, kernel_size: 2}
  bottom: {op: DoubleConv, out: 16 * channels}
  up4:    {op: ConvTranspose2d, out_channels: 8 * channels, kernel_size: 2, stride: 2}
  join4:  {op: Concat, from: [enc4, up4], dim: 1}
  dec4:   {op: DoubleConv, out: 8 * channels}
  up3:    {op: ConvTranspose2d, out_channels: 4 * channels, kernel_size: 2, stride: 2}
  join3:  {op: Concat, from: [enc3, up3], dim: 1}
  dec3:   {op: DoubleConv, out: 4 * channels}
  up2:    {op: ConvTranspose2d, out_channels: 2 * channels, kernel_size: 2, stride: 2}
  join2:  {op: Concat, from: [enc2, up2], dim: 1}
  dec2:   {op: DoubleConv, out: 2 * channels}
  up1:    {op: ConvTranspose2d, out_channels: 2 * channels, kernel_size: 2, stride: 2}
  join1:  {op: Concat, from: [enc1, up1], dim: 1}
  dec1:   {op: DoubleConv, out: channels}
  logits: {op: Conv2d, out_channels: classes, kernel_size: 1, expect: [classes, height, width]}

task: {kind: segment, fit: stretch}

poster:
  symbols: {channels: C}

blocks:
  DoubleConv:
    notes: [The first sets the width. Both keep the size.]
    params: {out}
    nodes:
      conv0: {op: ConvNorm, out: out, k: 3}
      conv1: {op: ConvNorm, out: out, k: 3}

weights:
  rename:              # name here: name in MONAI's BasicUNet
    enc1: conv_0
    enc{n}: down_{n - 1}.convs
    bottom: down_4.convs
    up{n}: upcat_{n}.upsample.deconv
    dec{n}: upcat_{n}.convs
    logits: final_conv
    conv{n}: conv_{n}
    bn: adn.N
