nnspec: 1
name: unet
inputs: {image: [3, 256, 256]}
nodes:
  enc1:   {op: DoubleConv, out: 64}
  pool1:  {op: MaxPool2d, kernel_size: 2}
  enc2:   {op: DoubleConv, out: 128}
  pool2:  {op: MaxPool2d, kernel_size: 2}
  enc3:   {op: DoubleConv, out: 256}
  pool3:  {op: MaxPool2d, kernel_size: 2}
  bottom: {op: DoubleConv, out: 512}
  up3:    {op: ConvTranspose2d, out_channels: 256, kernel_size: 2, stride: 2}
  join3:  {op: Concat, from: [enc3, up3], dim: 1}
  dec3:   {op: DoubleConv, out: 256}
  up2:    {op: ConvTranspose2d, out_channels: 128, kernel_size: 2, stride: 2}
  join2:  {op: Concat, from: [enc2, up2], dim: 1}
  dec2:   {op: DoubleConv, out: 128}
  up1:    {op: ConvTranspose2d, out_channels: 64, kernel_size: 2, stride: 2}
  join1:  {op: Concat, from: [enc1, up1], dim: 1}
  dec1:   {op: DoubleConv, out: 64}
  logits: {op: Conv2d, out_channels: 2, kernel_size: 1}
blocks:
  DoubleConv:
    params: {out}
    nodes:
      conv1: {op: Conv2d, out_channels: out, kernel_size: 3, padding: 1}
      bn1:   {op: BatchNorm2d}
      act1:  {op: ReLU}
      conv2: {op: Conv2d, out_channels: out, kernel_size: 3, padding: 1}
      bn2:   {op: BatchNorm2d}
      act2:  {op: ReLU}
